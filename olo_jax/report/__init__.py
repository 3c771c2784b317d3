"""Tables and figures from results: what `sweep`, `run` or `load` gives, or sweeps by name."""

from typing import TYPE_CHECKING

from olo_jax.lazy import lazy_attributes
from olo_jax.report.changing import as_regret
from olo_jax.report.export import to_frame
from olo_jax.report.profiles import regret_by
from olo_jax.report.rates import growth
from olo_jax.report.standings import ranking
from olo_jax.report.summary import summary

if TYPE_CHECKING:
    from olo_jax.report.comparator_norm import plot_comparator_norm, regret_by_norm
    from olo_jax.report.figures import plot_changing, plot_regret, plot_regret_by, plot_risk
    from olo_jax.report.saving import save_figure
    from olo_jax.report.study_figures import (
        plot_loss_curves,
        plot_predicted,
        plot_rates,
        plot_shapes,
    )
    from olo_jax.report.witness_figure import plot_worst_case

__all__ = [
    "as_regret",
    "growth",
    "plot_changing",
    "plot_comparator_norm",
    "plot_loss_curves",
    "plot_predicted",
    "plot_rates",
    "plot_regret",
    "plot_regret_by",
    "plot_risk",
    "plot_shapes",
    "plot_worst_case",
    "ranking",
    "regret_by",
    "regret_by_norm",
    "save_figure",
    "summary",
    "to_frame",
]

# Tables do not wait for matplotlib.
__getattr__ = lazy_attributes(
    __name__,
    {
        "plot_changing": "olo_jax.report.figures",
        "plot_comparator_norm": "olo_jax.report.comparator_norm",
        "plot_loss_curves": "olo_jax.report.study_figures",
        "plot_predicted": "olo_jax.report.study_figures",
        "plot_rates": "olo_jax.report.study_figures",
        "plot_regret": "olo_jax.report.figures",
        "plot_regret_by": "olo_jax.report.figures",
        "plot_risk": "olo_jax.report.figures",
        "plot_shapes": "olo_jax.report.study_figures",
        "plot_worst_case": "olo_jax.report.witness_figure",
        "regret_by_norm": "olo_jax.report.comparator_norm",
        "save_figure": "olo_jax.report.saving",
    },
)


def __dir__() -> list[str]:
    return __all__
