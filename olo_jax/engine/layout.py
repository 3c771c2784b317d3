"""How a batch of runs is laid out on the device, and the rule that chooses."""

import dataclasses
import os
from collections.abc import Callable
from typing import Any

import jax
from jax import lax

from olo_jax.core import Problem
from olo_jax.core.numerics import size_of
from olo_jax.engine.lanes import lanes
from olo_jax.engine.loop import Pace

LAYOUTS = ("auto", "plain", "lanes", "seeds", "stacked")
_LANES = 64  # 32 is two to four times slower, since XLA then treats reductions differently.


@dataclasses.dataclass(frozen=True)
class Tiling:
    """How one axis of a batch is mapped: in tiles of `width`, one after another."""

    width: int | None  # None puts the whole axis in one tile.
    last: bool = False  # Whether a tile's runs lie along the last axis of every value.

    def map(self, function: Callable[[Any], Any], items: Any) -> Any:
        if self.width is None:
            return jax.vmap(function)(items)
        if self.width == 1:
            return lax.map(function, items)
        tiles = jax.tree.map(lambda x: x.reshape(-1, self.width, *x.shape[1:]), items)
        results = lax.map((lanes if self.last else jax.vmap)(function), tiles)
        return jax.tree.map(lambda x: x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]), results)


@dataclasses.dataclass(frozen=True)
class Layout:
    name: str
    rows: Tiling
    columns: Tiling
    pace: Pace


def threads() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def choose_layout(requested: str, shape: tuple[int, int], problem: Problem, state: Any) -> Layout:
    rows, columns = shape
    name = "lanes" if requested == "auto" else requested
    drawn = max(size_of(problem.cost), 1)
    E = os.environ.get

    def block(sharing: int) -> int:
        return max(1, min(int(E("BR", 1024)), int(E("BN", 2**15)) // (drawn * sharing), problem.rounds))

    u = int(E("UN", 0))
    if name == "lanes":
        return Layout(name, Tiling(1), Tiling(int(E("W", _LANES)), last=True), Pace(block(1), True, u))
    if name == "seeds":
        return Layout(name, Tiling(_LANES, last=True), Tiling(min(columns, 16)), Pace(block(4), True, u))
    if name == "stacked":
        return Layout(name, Tiling(1), Tiling(min(columns, int(E("SW", 4)))), Pace(block(1), True, u))
    return Layout(name, Tiling(None), Tiling(None), Pace(block(4), False, 1))
