from collections.abc import Mapping, Sequence
from typing import Any

import xarray as xr

from olo_jax.engine import Game, Recorder
from olo_jax.sweeps.execute import execute
from olo_jax.sweeps.options import Options
from olo_jax.sweeps.plan import make_plan


def sweep(
    game: Game,
    axes: Mapping[str, Any] | None = None,
    *,
    rounds: int | Sequence[int] | None = None,
    seeds: int | Sequence[int] = 1,
    checkpoints: int | Sequence[int] | str = 64,
    precision: str = "float32",
    layout: str = "auto",
    record: Sequence[str | Recorder] = (),
    progress: bool = False,
) -> xr.Dataset:
    """Plays `game` for every combination of the axes' values and every seed.

    Args:
        game: The learner, the stream and the comparator.
        axes: Lists of values by dotted path, such as `{"learner.step_size.scale": [0.1, 1.0]}`.
        rounds: How many to play. A stream of stored rows defaults to one pass. A list is an axis.
        seeds: A count, for the seeds from 0, or a list.
        checkpoints: The rounds to report: a count (log-spaced), a list, or "all".
        precision: "float32" or "float64". Comparators and totals are float64 in both.
        layout: How runs are batched: "auto", "plain", "lanes", "seeds" or "stacked".
        record: What else to record at checkpoints, such as `["iterates"]`.
        progress: Whether to show a progress bar on standard error.

    Returns:
        `loss`, `regret`, `regret_gap`, `bound`, `status`, `bound_kind`, `bound_note` and
        `regret_note`, each with the dimensions (*axes, seed, round).
    """
    options = Options(rounds, seeds, checkpoints, precision, layout, record)
    plan = make_plan(game, {} if axes is None else axes, options)
    name = game.learner.kind or type(game.learner).__name__
    return execute({name: plan}, progress=progress)[name]
