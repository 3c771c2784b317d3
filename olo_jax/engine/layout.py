"""How a batch of runs is laid out on the device, and the rule that chooses."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import lax

from olo_jax.core import Problem
from olo_jax.core.numerics import size_of
from olo_jax.engine.blocks import Blocks
from olo_jax.engine.counted import Counted
from olo_jax.engine.lanes import lanes

LAYOUTS = ("auto", "plain", "lanes", "seeds", "stacked")
_LANES = 64  # 32 is two to four times slower, since XLA then treats reductions differently.
# An iterative solver reads its matrix many times in a round. In narrow tiles that stays in the
# fastest cache, and few lanes wait for the slowest: three to five times faster for ONS.
_MATRIX_LANES = 8
_FEW = 16  # With so few columns, lanes of settings would be mostly padding.
_LEAST_TILES = 8  # So that there is work for several cores.
_GPU_UNROLL = 4  # Lets XLA fuse across rounds, for fewer kernel launches.
# Sizes, in numbers.
_BLOCK_NUMBERS = 2**15
_BLOCK_ROUNDS = 1024
_CACHED_NUMBERS = 10_000
_MOST_FOR_LANES = 4096
_MOST_FOR_SEEDS = 160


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
    pace: Blocks | Counted

    @property
    def tile(self) -> tuple[int, int]:
        """A batch's rows and columns must be multiples of these."""
        return self.rows.width or 1, self.columns.width or 1


def choose_layout(
    requested: str, shape: tuple[int, int], problem: Problem, state: Any, platform: str
) -> Layout:
    """The layout for (rows, columns) of runs whose learner's state has these shapes."""
    rows, columns = shape
    drawn, held = max(size_of(problem.cost), 1), size_of(state)
    on_cpu, name = platform == "cpu", requested
    if name == "auto":
        name = _best_for(rows, columns, drawn, held) if on_cpu else "plain"

    def block(streams: int) -> int:
        return max(1, min(_BLOCK_ROUNDS, _BLOCK_NUMBERS // (drawn * streams), problem.rounds))

    def pace(streams: int) -> Blocks:
        return Blocks(block(streams), native=on_cpu)

    if name == "lanes":
        width = _MATRIX_LANES if _has_large_matrix(state) else _lane_count(rows, columns, held)
        return Layout(name, Tiling(1), Tiling(width, last=True), pace(1))
    if name == "seeds":
        return Layout(name, Tiling(_LANES, last=True), Tiling(_share(columns, _FEW)), pace(8))
    if name == "stacked":
        return Layout(name, Tiling(1), Tiling(_share(columns, _FEW)), pace(1))
    counted = Counted(block(8), problem.rounds, 1 if on_cpu else _GPU_UNROLL)
    return Layout(name, Tiling(None), Tiling(None), counted)


def _best_for(rows: int, columns: int, drawn: int, held: int) -> str:
    """The rule behind "auto". It reads shapes alone, so it always gives the same answer."""
    if max(drawn, held) > _MOST_FOR_LANES:
        return "stacked"
    if columns > _FEW:
        return "lanes"
    if rows >= _LANES // 2 and held <= _MOST_FOR_SEEDS:
        return "seeds"
    return "lanes" if columns > _FEW // 2 and held <= _MOST_FOR_SEEDS else "stacked"


def _has_large_matrix(state: Any) -> bool:
    shapes = (np.shape(leaf) for leaf in jax.tree.leaves(state))
    return any(
        len(s) == 2 and s[0] == s[1] and s[0] ** 2 * _LANES > _CACHED_NUMBERS for s in shapes
    )


def _lane_count(rows: int, columns: int, held: int) -> int:
    """Wider tiles share a stream more widely, while their state fits in the fastest cache."""
    widest = min(_CACHED_NUMBERS // max(held, 1), rows * columns // _LEAST_TILES, 4 * _LANES)
    widths = range(
        _LANES, max(widest, _LANES * 3 // 2) + 1, 16
    )  # 65 columns are one tile, not two.
    return min(widths, key=lambda width: (math.ceil(columns / width) * width, -width))


def _share(count: int, most: int) -> int:
    """The size of equal tiles that cover `count`, with at most `most` in each."""
    return math.ceil(count / math.ceil(count / most))
