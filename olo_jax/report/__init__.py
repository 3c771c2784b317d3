"""Tables and figures from results: a tree from `run` or `load`, or a dataset from `sweep`."""

from typing import TYPE_CHECKING

from olo_jax.lazy import lazy_attributes
from olo_jax.report.export import to_frame
from olo_jax.report.rates import growth
from olo_jax.report.summary import summary

if TYPE_CHECKING:
    from olo_jax.report.figures import plot_regret

__all__ = ["growth", "plot_regret", "summary", "to_frame"]

# Tables do not wait for matplotlib.
__getattr__ = lazy_attributes(__name__, {"plot_regret": "olo_jax.report.figures"})
