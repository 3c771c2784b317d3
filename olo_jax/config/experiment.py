"""Reads a config into a checked plan for each learner."""

import tomllib
from pathlib import Path
from typing import Any, NamedTuple

import olo_jax.learners
import olo_jax.readers  # noqa: F401  (Importing a component registers its kind.)
from olo_jax.config.tables import TableReader, axis_values, kind_of
from olo_jax.core import Adversary, Domain, Learner
from olo_jax.engine import Game
from olo_jax.errors import InputError, unknown, within
from olo_jax.sweeps.options import Options
from olo_jax.sweeps.plan import Plan, make_plan

_TABLES = ("stream", "domain", "comparator", "learner")


class Experiment(NamedTuple):
    plans: dict[str, Plan]
    text: str


def read_experiment(path: Path) -> Experiment:
    with within(path):
        config, text = read_toml(path)
        for name in config:
            if name not in (*_TABLES, *Options.keys()):
                raise unknown("key", name, (*_TABLES, *Options.keys()))
        given: dict[str, Any] = {
            name: axis_values(value, bare_list=False) or value
            for name, value in config.items()
            if name not in _TABLES
        }
        options = Options(**given)
        games = read_games(config, path.parent)
        plans = {}
        for name, (game, axes) in games.items():
            with within(f"[[learner]] {name!r}"):
                plans[name] = make_plan(game, axes, options)
        return Experiment(plans, text)


def read_toml(path: Path) -> tuple[dict[str, Any], str]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        return tomllib.loads(text), text
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"is not valid TOML: {error}.") from None


def read_games(config: dict[str, Any], folder: Path) -> dict[str, tuple[Game, dict[str, Any]]]:
    """Each learner's game and axes, by its name."""
    for name, heading in [("stream", "[stream]"), ("learner", "[[learner]]")]:
        if not config.get(name):
            raise InputError(f"there is no {heading} table. `olo list {name}` shows the kinds.")
    shared = TableReader(folder)
    with within("[stream]"):
        stream = shared.component(Adversary, config["stream"], "stream")
    if "domain" in config:
        with within("[domain]"):
            TableReader(folder).component(Domain, config["domain"], "domain")
    comparator = None
    if "comparator" in config:
        with within("[comparator]"):
            comparator = _comparator(shared, config["comparator"])

    games: dict[str, tuple[Game, dict[str, Any]]] = {}
    tables = config["learner"] if isinstance(config["learner"], list) else [config["learner"]]
    for number, table in enumerate(tables, 1):
        with within(f"[[learner]] {number}"):
            cls = kind_of(Learner, table)
            table = {"kind": table} if isinstance(table, str) else dict(table)
            name = table.pop("name", cls.kind)
            if not isinstance(name, str) or not name:
                raise InputError(f"name must be text that is not empty, got {name!r}.")
            if name in games:
                raise InputError(f"two learners are named {name!r}. Give each its own `name`.")
        with within(f"[[learner]] {name!r}"):
            own, against = TableReader(folder), comparator
            if "domain" in config and "domain" in cls.keys():  # noqa: SIM118
                table.setdefault("domain", config["domain"])
            elif "domain" in config and against is None:
                against = own.component(Domain, config["domain"], "comparator")
            game = Game(own.component(Learner, table, "learner"), stream, against)
            games[name] = game, own.axes | shared.axes
    return games


def _comparator(reader: TableReader, table: Any) -> Any:
    kind = table.get("kind") if isinstance(table, dict) else table
    if isinstance(kind, str) and kind.lower() not in Domain.kinds:
        if kind.lower() != "none":
            raise unknown("kind of comparator", kind, [*Domain.kinds, "none"])
        if isinstance(table, dict) and len(table) > 1:
            raise InputError('the kind "none" takes no other key.')
        return "none"
    return reader.component(Domain, table, "comparator")
