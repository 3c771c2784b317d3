"""Reads the config of a schedule study, and runs it."""

import itertools
import os
from collections import ChainMap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import xarray as xr

from olo_jax.config.experiment import named_tables, read_games, top_level
from olo_jax.config.tables import TableReader
from olo_jax.config.text import read_toml
from olo_jax.core import Component, Schedule
from olo_jax.core.paths import resolve, with_values
from olo_jax.errors import InputError, within
from olo_jax.report.selection import spell
from olo_jax.studies.entrants import USUAL_SCHEDULES
from olo_jax.studies.heat import rate_path
from olo_jax.studies.pilot import Refined
from olo_jax.studies.rules import Rules
from olo_jax.studies.schedule_study import ScheduleStudy
from olo_jax.sweeps import folder, store
from olo_jax.sweeps.forms import listed


class _Entrant(Component, family="schedule"):
    """Stands for all that a [[schedule]] table can be."""


_Entrant.kinds = ChainMap(Refined.kinds, Schedule.kinds)  # type: ignore[assignment]


def run_schedules(
    config: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str] | None = None,
    force: bool = False,
    progress: bool = False,
) -> xr.DataTree:
    """Runs the schedule study in a TOML file. The arguments are those of `olo.run`."""
    study, text = read_study(Path(config))
    if out is not None:
        folder.claim(Path(out), study.fingerprint(), force=force)
    results = study.run(progress=progress, config_text=text)
    if out is not None:
        store.write(results, Path(out) / store.FILE_NAME)
    return results


def read_study(path: Path) -> tuple[ScheduleStudy, str]:
    with within(path):
        config, text = read_toml(path)
        rules = top_level(Rules, config, "schedule")
        for table in config.get("learner", []):
            if isinstance(table, dict) and table.get("kind") == "optax":
                table.setdefault("hyper", {}).setdefault("learning_rate", 1.0)

        games: dict[str, Any] = {}
        for name, (game, axes) in read_games(config, path.parent).items():
            with within(f"[[learner]] {name!r}"):
                tuned = f"learner.{rate_path(game.learner)}"
                for axis in axes:
                    if not axis.startswith("learner.") or axis.startswith(tuned):
                        raise InputError(
                            f"{axis} cannot be swept: a study has one task, and tunes the rate."
                        )
                games |= dict(_variants(name, game, axes))

        schedules: dict[str, Any] = {}
        for name, table in named_tables(config, "schedule"):
            with within(f"[[schedule]] {name!r}"):
                reader = TableReader(path.parent)
                schedule = reader.component(_Entrant, table, "schedule")
                axes = {
                    axis.removeprefix("schedule."): values for axis, values in reader.axes.items()
                }
                schedules |= dict(_variants(name, schedule, axes))
        return ScheduleStudy(games, schedules or USUAL_SCHEDULES, rules), text


def _variants(name: str, component: Any, axes: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each combination of the axes' values enters the study under a name of its own."""
    paths = [resolve(component, path)[0] for path in axes]
    for values in itertools.product(*map(listed, axes.values())):
        chosen = dict(zip(paths, values, strict=True))
        yield (
            f"{name} ({spell(chosen)})" if chosen else name,
            with_values(component, chosen, checked=True),
        )
