"""Tables and figures from results: a tree from `run` or `load`, or a dataset from `sweep`."""

from typing import TYPE_CHECKING

from olo_jax.lazy import lazy_attributes
from olo_jax.report.export import to_frame
from olo_jax.report.rates import growth
from olo_jax.report.standings import ranking
from olo_jax.report.summary import summary

if TYPE_CHECKING:
    from olo_jax.report.comparator_norm import plot_comparator_norm, regret_by_norm
    from olo_jax.report.figures import plot_regret
    from olo_jax.report.study_figures import (
        plot_loss_curves,
        plot_predicted,
        plot_rates,
        plot_shapes,
    )

__all__ = [
    "growth",
    "plot_comparator_norm",
    "plot_loss_curves",
    "plot_predicted",
    "plot_rates",
    "plot_regret",
    "plot_shapes",
    "ranking",
    "regret_by_norm",
    "summary",
    "to_frame",
]

# Tables do not wait for matplotlib.
__getattr__ = lazy_attributes(
    __name__,
    {
        "plot_comparator_norm": "olo_jax.report.comparator_norm",
        "plot_loss_curves": "olo_jax.report.study_figures",
        "plot_predicted": "olo_jax.report.study_figures",
        "plot_rates": "olo_jax.report.study_figures",
        "plot_regret": "olo_jax.report.figures",
        "plot_shapes": "olo_jax.report.study_figures",
        "regret_by_norm": "olo_jax.report.comparator_norm",
    },
)
