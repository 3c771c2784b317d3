"""Regret as a function of the comparator's norm: a sweep of `comparator.radius`."""

import itertools
from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from olo_jax.errors import InputError
from olo_jax.report import style
from olo_jax.report.selection import Results, axes_of, learners_in, mean_and_margin, spell

RADIUS = "comparator.radius"


def sweeps_comparator_norm(results: Results) -> bool:
    return any(dataset.sizes.get(RADIUS, 0) > 1 for dataset in learners_in(results).values())


def _curves(results: Results) -> Iterator[tuple[str, str, xr.Dataset]]:
    """Each learner and setting at its last round, by seed and by rising radius."""
    datasets = {name: d for name, d in learners_in(results).items() if RADIUS in axes_of(d)}
    if not datasets:
        raise InputError(f"these results have no axis {RADIUS}. Sweep the comparator's radius.")
    for name, dataset in datasets.items():
        others = [path for path in axes_of(dataset) if path != RADIUS]
        for index in np.ndindex(*(dataset.sizes[path] for path in others)):
            runs = dataset.isel(dict(zip(others, index, strict=True))).sortby(RADIUS)
            setting = spell({path: runs[path].item() for path in others})
            yield name, setting, runs.sel(round=runs["last_round"].max().item())


def regret_by_norm(results: Results) -> pd.DataFrame:
    """A row for each learner, setting and radius: the mean regret at the last round, half its 95%
    interval over seeds, and the mean bound.

    No best setting is picked. A learner that is tuned anew for each radius would have to know it.
    """
    frames = []
    for learner, setting, runs in _curves(results):
        regret, margin = mean_and_margin(runs["regret"])
        columns = {"learner": learner, "setting": setting, "radius": runs[RADIUS].values}
        bound = mean_and_margin(runs["bound"])[0]
        frames.append(
            pd.DataFrame(columns | {"regret": regret, "regret_margin": margin, "bound": bound})
        )
    return pd.concat(frames, ignore_index=True)


def plot_comparator_norm(results: Results, ax: Axes | None = None) -> Axes:
    """Mean regret at the last round against the comparator's radius, with the bound dashed.

    Each learner has a curve for each of its settings. The band is a 95% interval over seeds.
    """
    table = regret_by_norm(results)
    ax = ax or style.new_axes()
    curves = table.groupby(["learner", "setting"], sort=False)
    if len(curves) > style.MOST_CURVES:
        ax.set_title(f"The first {style.MOST_CURVES} learners and settings")
    drawn = []
    for index, ((learner, setting), curve) in enumerate(
        itertools.islice(curves, style.MOST_CURVES)
    ):
        look, label = style.curve_style(index), learner + f" ({setting})" * bool(setting)
        radius, regret, margin = curve["radius"], curve["regret"], curve["regret_margin"]
        label += ": no regret" * bool(regret.isna().all())
        ax.plot(radius, regret, label=style.literal(label), **look)
        ax.fill_between(
            radius, regret - margin, regret + margin, color=look["color"], alpha=0.2, lw=0
        )
        ax.plot(radius, curve["bound"], "--", color=look["color"], lw=1)
        drawn += [regret, curve["bound"]]
    if table["bound"].notna().any():
        ax.plot([], [], "--", color="grey", lw=1, label="bound")
    ax.set_xscale("log")
    style.scale_to_fit(ax, np.concatenate(drawn))
    ax.autoscale_view()  # The margins were set for the linear scale.
    return style.finish(ax, "radius of the comparator set", "regret at the last round")
