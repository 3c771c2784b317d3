"""Figures of results. Each plot function takes and returns matplotlib axes."""

import itertools
from pathlib import Path
from typing import cast

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from olo_jax.report import style
from olo_jax.report.selection import Results, best_settings, mean_and_margin, spell


def plot_regret(results: Results, ax: Axes | None = None) -> Axes:
    """Mean regret against rounds at each learner's best setting, with its bound dashed.

    The band is a 95% interval over seeds. Where there is no regret, the loss is drawn.
    """
    ax = ax or style.new_axes()
    choices = list(itertools.islice(best_settings(results), style.MOST_CURVES + 1))
    if len(choices) > style.MOST_CURVES:
        ax.set_title(f"The first {style.MOST_CURVES} learners and problems")
    measure = "regret" if any(choice.measure == "regret" for choice in choices) else "loss"
    drawn, bounded = [], False
    for index, choice in enumerate(choices[: style.MOST_CURVES]):
        rounds, look = choice.runs["round"].values, style.curve_style(index)
        mean, margin = mean_and_margin(choice.runs[measure])
        bound = mean_and_margin(choice.runs["bound"])[0]
        details = spell(choice.problem | choice.setting)
        label = choice.learner + f" ({details})" * bool(details)
        if np.isnan(mean[-1]):
            label += ": diverged" if choice.diverged else f": no {measure}"
        ax.plot(
            rounds, mean, label=style.literal(label), markevery=max(len(rounds) // 8, 1), **look
        )
        ax.fill_between(rounds, mean - margin, mean + margin, color=look["color"], alpha=0.2, lw=0)
        ax.plot(rounds, bound, "--", color=look["color"], lw=1)
        drawn += [mean, bound]
        bounded |= bool(np.isfinite(bound).any())
    if bounded:
        ax.plot([], [], "--", color="grey", lw=1, label="bound")
    ax.set_xscale("log")
    style.scale_to_fit(ax, np.concatenate(drawn))
    return style.finish(ax, "round", measure)


def save_figures(results: Results, folder: Path) -> list[Path]:
    """Draws the figures that suit these results, and returns their files."""
    file = folder / "regret.png"
    figure = cast(Figure, plot_regret(results).figure)
    figure.savefig(file, dpi=150)
    pyplot.close(figure)
    return [file]
