"""A sweep, checked and laid out before any work starts."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from olo_jax.core import Problem
from olo_jax.core.numerics import cast
from olo_jax.core.paths import describe, with_values
from olo_jax.engine import Game
from olo_jax.engine.batch import Batch, Column, Row
from olo_jax.engine.game import problem_of, state_shape
from olo_jax.engine.layout import Layout, choose_layout
from olo_jax.engine.program import precision
from olo_jax.errors import InputError, within
from olo_jax.sweeps.axes import Axis, read_axes
from olo_jax.sweeps.options import Options


@dataclasses.dataclass(frozen=True)
class Group:
    """The runs that share a program: one value of each static axis, and all of the others."""

    batch: Batch  # In float64, on the host.
    rounds: int
    layout: Layout
    # A run's place in the flattened result is the sum of its row's and its column's.
    row_places: np.ndarray
    column_places: np.ndarray


@dataclasses.dataclass(frozen=True)
class Plan:
    game: Game
    axes: list[Axis]
    options: Options
    seeds: np.ndarray
    checkpoints: np.ndarray
    groups: list[Group]

    @property
    def shape(self) -> tuple[int, ...]:
        return (*(len(axis.values) for axis in self.axes), len(self.seeds))

    @property
    def steps(self) -> int:
        return sum(math.prod(group.batch.shape) * group.rounds for group in self.groups)

    def describe(self) -> dict[str, Any]:
        """Everything that the results depend on, with the defaults spelled out."""
        options = describe(self.options)
        del options["kind"], options["layout"]
        game = describe(self.game)
        del game["kind"]
        return options | game | {"axes": {axis.path: describe(axis.values) for axis in self.axes}}


def make_plan(game: Game, axes: Mapping[str, Any], options: Options) -> Plan:
    if not isinstance(game, Game):
        raise InputError(f"a sweep needs a Game(learner, stream), got {type(game).__name__}.")
    swept = read_axes(game, axes)
    if isinstance(options.rounds, tuple):
        swept.append(Axis("rounds", list(options.rounds), static=True))
    seeds = np.array(range(options.seeds) if isinstance(options.seeds, int) else options.seeds)

    shape = (*(len(axis.values) for axis in swept), len(seeds))
    strides = {axis.path: math.prod(shape[i + 1 :]) for i, axis in enumerate(swept)}
    seed_axis = Axis("seed", seeds.tolist(), static=False)
    static = [axis for axis in swept if axis.static]
    numeric = [axis for axis in swept if not axis.static]
    of_stream = [axis for axis in numeric if axis.path.startswith("stream.")]
    of_learner = [axis for axis in numeric if not axis.path.startswith("stream.")]
    row_values, row_places = _grid([*of_stream, seed_axis], strides | {"seed": 1})
    column_values, column_places = _grid(of_learner, strides)
    rows = Row(row_values.pop("seed").astype(np.int32), row_values)
    columns = Column(np.arange(len(column_places), dtype=np.int32), column_values)
    firsts = {path: values[0] for path, values in (row_values | column_values).items()}

    variants = []
    for index in np.ndindex(*(len(axis.values) for axis in static)):
        chosen = {axis.path: axis.values[i] for axis, i in zip(static, index, strict=True)}
        rounds = chosen.pop("rounds", options.rounds)
        variant = with_values(with_values(game, firsts, checked=False), chosen, checked=True)
        rounds = rounds or variant.stream.length
        if rounds is None:
            raise InputError("rounds is missing. This stream has no end, so say how many to play.")
        place = sum(strides[axis.path] * i for axis, i in zip(static, index, strict=True))
        variants.append((cast(variant, np.float64), rounds, place))

    checkpoints = _checkpoints(options.checkpoints, [rounds for _, rounds, _ in variants])
    groups = []
    for variant, rounds, place in variants:
        batch = Batch(variant, rows, columns, checkpoints[checkpoints <= rounds].astype(np.int32))
        groups.append(
            Group(
                batch, rounds, _lay_out(batch, rounds, options), row_places + place, column_places
            )
        )
    return Plan(game, swept, options, seeds, checkpoints, groups)


def _grid(axes: list[Axis], strides: dict[str, int]) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Every combination of the axes' values, and the place of each in the flattened result."""
    sizes = [len(axis.values) for axis in axes]
    indices = np.indices(sizes).reshape(len(axes), math.prod(sizes))
    values = {axis.path: axis.stacked()[i] for axis, i in zip(axes, indices, strict=True)}
    return values, np.array([strides[axis.path] for axis in axes], int) @ indices


def _checkpoints(wanted: Any, horizons: list[int]) -> np.ndarray:
    """The rounds to report. Every run's last round is among them."""
    last = max(horizons)
    if wanted == "all":
        return np.arange(1, last + 1)
    if isinstance(wanted, int):
        wanted = np.rint(np.geomspace(last, 1, wanted)).astype(int)
    if max(wanted) > last:
        raise InputError(f"checkpoints has round {max(wanted)}, but the last round is {last}.")
    return np.union1d(wanted, horizons)


def _lay_out(batch: Batch, rounds: int, options: Options) -> Layout:
    """Checks that the game's parts suit each other, and chooses its layout."""
    with precision("float64"):
        with within("stream"):  # Its own keys must agree before it can draw an example round.
            batch.game.stream.bind(Problem(batch.game.stream.dim, rounds))
        problem = problem_of(batch.game.stream, rounds)
        game = batch.game.bind(problem)
        if game.learner.start is not None:
            _check_starts(batch, problem)
        for recorder in options.record:
            with within("record"):
                recorder.admit(game)
        return choose_layout(options.layout, batch.shape, problem, state_shape(batch.game, rounds))


def _check_starts(batch: Batch, problem: Problem) -> None:
    def inside(column: Column) -> Any:
        game = with_values(batch.game, column.values, checked=False).bind(problem)
        start = jnp.full(problem.dim, game.learner.start)
        # Typed numbers, such as thirds, are inside to fewer digits than float64 has.
        return jnp.allclose(game.domain.project(start), start, rtol=1e-6, atol=1e-9)

    if not jax.vmap(inside)(batch.columns).all():
        raise InputError("learner: start lies outside the domain. Move it, or widen the domain.")
