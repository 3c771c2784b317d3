"""The figure of a worst-case search."""

from pathlib import Path

import numpy as np
import xarray as xr
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from olo_jax.report import style
from olo_jax.report.selection import Results
from olo_jax.report.witness import witness_in

_MOST_COORDINATES = 4


def plot_worst_case(results: Results) -> Figure:
    """By round: the gradients that were found, the learner's plays, and its regret."""
    run = witness_in(results)
    figure, (gradients, plays, regret) = pyplot.subplots(
        3, figsize=(7, 7.5), sharex=True, layout="constrained"
    )
    _coordinates(gradients, run["gradient"], "gradient")
    _coordinates(plays, run["iterate"], "point played")
    _regret(regret, run)
    if (dim := run.sizes["coordinate"]) > 1:
        title = "coordinate" + f", of {dim}" * (dim > _MOST_COORDINATES)
        gradients.legend(title=title, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    figure.suptitle(style.literal(f"The worst sequence found against {run.attrs['learner']}"))
    return figure


def save_worst_case_figure(results: Results, folder: Path) -> list[Path]:
    file, figure = folder / "worst_case.png", plot_worst_case(results)
    figure.savefig(file, dpi=150)
    pyplot.close(figure)
    return [file]


def _coordinates(ax: Axes, values: xr.DataArray, label: str) -> None:
    """Dots, since lines would fill the axes when a sequence alternates."""
    for index, column in enumerate(values.values.T[:_MOST_COORDINATES]):
        colour = style.curve_style(index)["color"]
        ax.plot(values["round"], column, ".", color=colour, markersize=3, label=index + 1)
    ax.set_ylabel(label)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25)


def _regret(ax: Axes, run: xr.Dataset) -> None:
    """The bound is in dots too: it can jump with the best point, from round to round."""
    colour, claim_colour = (style.curve_style(index)["color"] for index in range(2))
    caveat = ", in expectation" * (run["bound_kind"].values[-1] == "expected")
    looks = {
        "regret": ("regret, a lower bound on the worst case", "-", colour),
        "bound": (f"the learner's upper bound{caveat}", ".", "grey"),
        "claim": ("the claim", "X", claim_colour),
    }
    for name, (label, line, colour) in looks.items():
        if np.isfinite(last := run[name].values[-1]):
            look = {"color": colour, "markersize": 2 if name == "bound" else 8}
            ax.plot(run["round"], run[name], line, label=f"{label}: {last:.5g}", **look)
    style.finish(ax, "round", "regret")
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.22), fontsize="small", frameon=False)
