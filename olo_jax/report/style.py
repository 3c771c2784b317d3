"""The look that all figures share."""

import textwrap
from typing import Any, cast

import numpy as np
from matplotlib import pyplot, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from olo_jax.report.printing import printable

# Okabe and Ito's colour-blind-safe palette, without its yellow. Markers tell repeats apart.
_COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
_MARKERS = "os^Dv"
MOST_CURVES = 14
_WIDTH, _HEIGHT = 7.0, 4.2  # In inches, without the legend.
_OUR_AXES = "olo_jax"
_FARTHEST = 1e100  # Matplotlib overflows on an axis that reaches the largest floats.


def new_axes() -> Axes:
    figure = pyplot.figure(figsize=(_WIDTH, _HEIGHT), layout="constrained")
    return figure.add_subplot(gid=_OUR_AXES)


def curve_style(index: int) -> dict[str, Any]:
    return {
        "color": _COLOURS[index % len(_COLOURS)],
        "marker": _MARKERS[index % len(_MARKERS)],
        "markersize": 4,
    }


def staggered(index: int, points: int, markers: int = 8) -> tuple[int, int]:
    """A `markevery` that keeps the markers of curves that coincide from hiding each other."""
    every = max(points // markers, 1)
    return index * max(every // markers, 1) % every, every


def literal(text: str) -> str:
    """Users' text, kept from being read as mathematics or as a hidden legend entry."""
    return (" " if text.startswith("_") else "") + printable(text).replace("$", r"\$")


def scale_to_fit(ax: Axes, values: np.ndarray, *, ceiling: float = np.inf) -> None:
    """A logarithmic y axis that holds `values` up to `ceiling`, unless they are of one size.

    It turns linear near 0 if that is needed to keep every value.
    """
    values = np.clip(values[np.isfinite(values)], -_FARTHEST, min(ceiling, _FARTHEST))
    sizes = np.abs(values[values != 0])
    if np.all(np.abs(values) >= sizes.max(initial=0) / 4):
        return
    # Left to itself the axis would hold the bands too, and one wide band would flatten all else.
    ax.set_autoscaley_on(False)
    if values.min() > np.median(sizes) * 1e-6:
        ax.set_yscale("log")
    else:
        linear = 10 ** np.floor(np.log10(max(np.quantile(sizes, 0.1), np.median(sizes) * 1e-4)))
        decades = max(int(np.log10(sizes.max() / linear)), 0) + 1
        stride = -(-decades // 5)
        ticks = linear * 10.0 ** np.arange(0, decades + stride, stride)
        ax.set_yscale("symlog", linthresh=linear, linscale=stride)
        ax.yaxis.set_major_locator(ticker.FixedLocator([*-ticks[::-1], 0, *ticks]))
        ax.yaxis.set_minor_locator(ticker.NullLocator())
    scale = ax.yaxis.get_transform()
    low, high = scale.transform(np.array([values.min(), values.max()]))
    room = max(high - low, 1) / 16
    ax.set_ylim(*scale.inverted().transform(np.array([low - room, high + room])))


def scale_to_sweep(ax: Axes, values: np.ndarray) -> None:
    """An x axis for swept values: logarithmic if they span decades, and ticked at a few counts."""
    values = np.unique(values)
    if values.dtype.kind in "fiu" and values.size and values[-1] > 10 * values[0] > 0:
        ax.set_xscale("log")
    if values.dtype.kind in "biu" and len(values) <= 12:
        ax.set_xticks(values, list(map(str, values)))
        ax.set_xticks([], minor=True)


def finish(ax: Axes, xlabel: str, ylabel: str) -> Axes:
    """Labels the axes, and puts the legend below them. Our own figure grows to hold it."""
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25)
    handles, labels = ax.get_legend_handles_labels()
    # A character of the legend is about 1/16 inch wide, and its sample line takes 10 of them.
    characters = int(16 * ax.bbox.width / ax.figure.dpi)
    labels = ["\n".join(textwrap.wrap(label, max(characters, 30))) for label in labels]
    longest = max((len(line) for label in labels for line in label.splitlines()), default=0)
    legend = ax.legend(
        handles,
        labels,
        loc="upper center",
        bbox_to_anchor=(0.5, -0.15),
        ncols=min(max((characters + 10) // (longest + 10), 1), 4),
        fontsize="small",
        frameon=False,
    )
    if ax.get_gid() == _OUR_AXES:
        figure = cast(Figure, ax.figure)
        figure.set_figheight(_HEIGHT + legend.get_window_extent().height / figure.dpi)
    return ax
