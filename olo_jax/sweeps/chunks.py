"""Cuts a group's runs into chunks of one shape, and computes a chunk."""

import functools
import json
import math
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np

from olo_jax.core.numerics import cast, size_of
from olo_jax.core.paths import describe
from olo_jax.engine.batch import Batch
from olo_jax.engine.comparators import find_hindsight
from olo_jax.engine.game import state_shape
from olo_jax.engine.judge import Text, judge
from olo_jax.engine.layout import threads
from olo_jax.engine.memo import Memo
from olo_jax.engine.program import precision, program_for
from olo_jax.regret import Best
from olo_jax.sweeps.options import Options
from olo_jax.sweeps.plan import Group

_MOST_NUMBERS = 2**25  # What a chunk may report, to bound its memory.
_MOST_WORK = 2**33  # Rounds times state size: about a second, so that progress shows.
_CHUNKS_PER_THREAD = 4  # So that threads finish together.


class Chunk(NamedTuple):
    """Indices of rows and columns. The last of each is repeated to fill the program's shape."""

    rows: np.ndarray
    columns: np.ndarray


class Outcome(NamedTuple):
    places: np.ndarray  # Of each (row, column) in the flattened result.
    checkpoints: int  # How many of them the runs reach.
    variables: dict[str, np.ndarray | Text]
    path: str


class Worker:
    """Computes the chunks of one group, from any thread."""

    def __init__(self, group: Group, options: Options, solved: Memo[Best]) -> None:
        self.group, self._options, self._solved = group, options, solved
        self._games: Memo[Batch] = Memo(2)

    def chunks(self) -> Iterator[Chunk]:
        batch, layout = self.group.batch, self.group.layout
        with precision("float64"):
            per_run = size_of(state_shape(batch.game, self.group.rounds)) + batch.game.stream.dim
        runs = min(
            _MOST_NUMBERS // (per_run * len(batch.checkpoints)),
            _MOST_WORK // (per_run * self.group.rounds) if layout.rows.width else math.inf,
            math.ceil(math.prod(batch.shape) / (threads() * _CHUNKS_PER_THREAD))
            if layout.rows.width
            else math.inf,
        )
        row_tile, column_tile = layout.rows.width or 1, layout.columns.width or 1
        # Whole rows come first, because the runs of a row share its draws and its comparators.
        by_columns = _cut(batch.shape[1], column_tile, int(runs) // row_tile)
        by_rows = _cut(batch.shape[0], row_tile, int(runs) // by_columns.shape[1])
        return (Chunk(rows, columns) for rows in by_rows for columns in by_columns)

    def compute(self, chunk: Chunk) -> Outcome:
        group, options = self.group, self._options
        with precision(options.precision):
            batch = self._batch(options.precision).select(*chunk)
            recorders = cast(options.record, np.dtype(options.precision))
            program = program_for(group.rounds, group.layout, batch, recorders)
            trace = jax.device_get(program.run(batch, recorders))
        hindsight = None
        if group.batch.game.comparator_set is not None:
            with precision("float64"):
                exact = self._batch("float64").select(*chunk)
                hindsight = find_hindsight(
                    group.rounds, exact, trace.tally, self._solved, self._stream_name
                )
        with precision(options.precision):
            variables = judge(group.rounds, batch, trace, hindsight)
        places = group.row_places[chunk.rows, None] + group.column_places[chunk.columns]
        return Outcome(places, len(batch.checkpoints), variables | trace.records, program.path)

    def _batch(self, dtype: str) -> Batch:
        """The group's batch in a precision, with its game's data sent to the device once."""

        def convert() -> Batch:
            batch = cast(self.group.batch, np.dtype(dtype))
            return batch._replace(game=jax.device_put(batch.game))

        return self._games.get(dtype, convert)

    @functools.cached_property
    def _stream_name(self) -> object:
        stream = self.group.batch.game.stream
        return jax.tree.structure(stream), json.dumps(describe(stream))


def _cut(count: int, tile: int, most: int) -> np.ndarray:
    """`range(count)` in equal pieces of whole tiles, of at most `most` if a tile allows."""
    tiles = math.ceil(count / tile)
    pieces = math.ceil(tiles / max(most // tile, 1))
    length = math.ceil(tiles / pieces) * tile
    return np.minimum(np.arange(math.ceil(count / length) * length), count - 1).reshape(-1, length)
