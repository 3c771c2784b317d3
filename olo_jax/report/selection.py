"""Picks each learner's best setting, and averages over seeds."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from scipy.special import stdtrit

Results = xr.DataTree | xr.Dataset


class Choice(NamedTuple):
    """A learner's best setting on one problem."""

    learner: str
    problem: dict[str, Any]  # The swept values that change the stream, the horizon or the domain.
    setting: dict[str, Any]  # The swept values that were chosen among.
    measure: str  # "regret", or "loss" where there is no regret.
    runs: xr.Dataset  # By seed and round, up to the last round.
    diverged: int  # Among the runs of all settings, like `total`.
    total: int


def learners_in(results: Results) -> dict[str, xr.Dataset]:
    datasets = (
        [results]
        if isinstance(results, xr.Dataset)
        else [n.to_dataset() for n in results.children.values()]
    )
    return {dataset.attrs["learner"]: dataset for dataset in datasets}


def axes_of(dataset: xr.Dataset) -> list[str]:
    return [str(dim) for dim in dataset["loss"].dims if dim not in ("seed", "round")]


def is_setting(path: str) -> bool:
    """Whether results along this axis compete. A domain is no setting: it sets the comparator."""
    return path.startswith("learner.") and "domain" not in path.split(".")


def best_settings(results: Results) -> Iterator[Choice]:
    """The best has the fewest diverged seeds, and then the least mean at the last round."""
    for name, dataset in learners_in(results).items():
        settings = [path for path in axes_of(dataset) if is_setting(path)]
        problems = [path for path in axes_of(dataset) if path not in settings]
        for index in np.ndindex(*(dataset.sizes[path] for path in problems)):
            runs = dataset.isel(dict(zip(problems, index, strict=True)))
            runs = runs.sel(round=slice(runs["last_round"].max().item()))
            final = runs.isel(round=-1)
            measure = "regret" if final["regret"].notnull().any() else "loss"
            values = final[measure].transpose(*settings, "seed").values
            finite = np.isfinite(values)
            order = np.lexsort(
                (np.where(finite, values, 0).sum(-1).ravel(), -finite.sum(-1).ravel())
            )
            best = runs.isel(
                dict(zip(settings, np.unravel_index(order[0], values.shape[:-1]), strict=True))
            )
            problem, setting = (
                {path: best[path].item() for path in paths} for paths in (problems, settings)
            )
            diverged = int((final["status"] == "diverged").sum())
            yield Choice(name, problem, setting, measure, best, diverged, values.size)


def mean_and_margin(values: xr.DataArray) -> tuple[np.ndarray, np.ndarray]:
    """The mean over seeds and half its 95% t-interval. No seed is dropped: NaN stays NaN."""
    samples = values.transpose("seed", ...).values
    count = len(samples)
    with np.errstate(invalid="ignore", over="ignore"):
        mean = samples.mean(0)
        if count == 1:
            return mean, np.full_like(mean, np.nan)
        return mean, stdtrit(count - 1, 0.975) * samples.std(0, ddof=1) / np.sqrt(count)


def spell(values: dict[str, Any]) -> str:
    """Swept values as short text."""
    return ", ".join(
        f"{path.removeprefix('learner.')} = {f'{value:.4g}' if isinstance(value, float) else value}"
        for path, value in values.items()
    )
