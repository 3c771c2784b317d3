"""Reads the config of a worst-case search, and runs it."""

import os
from pathlib import Path
from typing import Any

import xarray as xr

from olo_jax.config.experiment import read_games, top_level
from olo_jax.config.tables import TableReader
from olo_jax.config.text import read_toml
from olo_jax.core import Component, fields
from olo_jax.errors import InputError, within
from olo_jax.report.witness import SEQUENCE_FILE, save_sequence
from olo_jax.studies.worst_case.api import WorstCase
from olo_jax.studies.worst_case.options import Search
from olo_jax.sweeps import store
from olo_jax.sweeps.folder import claim as claim_folder


class _TopLevel(Component):
    rounds: int | None = fields.count(None)
    precision: str = fields.choice(["float64"], "float64")


def run_worst_case(
    config: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str] | None = None,
    force: bool = False,
    progress: bool = False,
) -> xr.DataTree:
    """Runs the search in a TOML file. As `olo.run`, but `out` also gets `sequence.csv`."""
    name, worst_case, text = read_worst_case(Path(config))
    if out is not None:
        _claim(Path(out), worst_case.fingerprint(), force=force)
    replay = worst_case.run(progress=progress).assign_attrs(learner=name)
    results = store.gather({name: replay}, worst_case.fingerprint(), text)
    results.attrs["study"] = "worst-case"
    if out is not None:
        store.write(results, Path(out) / store.FILE_NAME)
        save_sequence(results, Path(out))
    return results


def _claim(folder: Path, fingerprint: str, *, force: bool) -> None:
    if (folder / SEQUENCE_FILE).exists() and not (force or (folder / store.FILE_NAME).exists()):
        raise InputError(
            f"{folder} holds a {SEQUENCE_FILE} of unknown origin. Choose another folder, or "
            "replace it with --force (force=True in Python)."
        )
    claim_folder(folder, fingerprint, force=force)


def read_worst_case(path: Path) -> tuple[str, WorstCase, str]:
    """The learner's name, the search, and the config's text."""
    with within(path):
        config, text = read_toml(path)
        if "stream" in config:
            raise InputError("a search makes its own stream. Put [search] in place of [stream].")
        rounds = top_level(_TopLevel, config, "search").rounds
        if rounds is None:
            raise InputError("rounds is missing. Say how long the sequence is to be.")
        reader = TableReader(path.parent)
        with within("[search]"):
            search = reader.component(Search, _as_table(config.get("search")), "search")
        games = read_games(config | {"stream": {"kind": "linear", "dim": search.dim}}, path.parent)
        if len(games) > 1:
            raise InputError("a search is against one learner. Give each its own config.")
        [(name, (game, axes))] = games.items()
        if swept := [*reader.axes, *axes]:
            raise InputError(f"{swept[0]} cannot be swept in a search. Give it one value.")
        return name, WorstCase(game.learner, game.comparator, rounds, search), text


def _as_table(given: Any) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise InputError("expected one such table, with the keys dim and lipschitz.")
    return {"kind": Search.kind} | given
