"""The look that all figures share."""

from typing import Any

import numpy as np
from matplotlib import pyplot, ticker
from matplotlib.axes import Axes

# Okabe and Ito's colour-blind-safe palette, without its yellow. Markers tell repeats apart.
_COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
_MARKERS = "os^Dv"
MOST_CURVES = 14


def new_axes() -> Axes:
    return pyplot.subplots(figsize=(7, 4.5), layout="constrained")[1]


def curve_style(index: int) -> dict[str, Any]:
    return {
        "color": _COLOURS[index % len(_COLOURS)],
        "marker": _MARKERS[index % len(_MARKERS)],
        "markersize": 4,
    }


def literal(text: str) -> str:
    """Users' text, kept from being read as mathematics or as a hidden legend entry."""
    return (" " if text.startswith("_") else "") + text.replace("$", r"\$")


def scale_to_fit(ax: Axes, values: np.ndarray) -> None:
    """A logarithmic y axis. It turns linear near 0 if that is needed to keep every value."""
    values = values[np.isfinite(values)]
    if not values.any():
        return
    largest = np.abs(values).max()
    if values.min() > largest * 1e-7:
        ax.set_yscale("log")
        return
    typical = max(np.quantile(np.abs(values[values != 0]), 0.1), largest * 1e-6)
    linear = 10 ** np.floor(np.log10(typical))
    ax.set_yscale("symlog", linthresh=linear)
    ax.yaxis.set_major_locator(ticker.SymmetricalLogLocator(base=10, linthresh=linear))


def finish(ax: Axes, xlabel: str, ylabel: str) -> Axes:
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25)
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.14), fontsize="small", frameon=False)
    return ax
