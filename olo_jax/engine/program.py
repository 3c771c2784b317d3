"""Compiles the loop for a batch, once for each shape, and falls back if the tuned form fails."""

import contextlib
import dataclasses
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import jax

from olo_jax.engine import native
from olo_jax.engine.batch import Batch, Row, take
from olo_jax.engine.game import problem_of
from olo_jax.engine.layout import Layout
from olo_jax.engine.loop import Trace, play
from olo_jax.engine.memo import Memo
from olo_jax.engine.recorder import Recorder

_compiled: Memo[Any] = Memo(256)


class Program(NamedTuple):
    run: Callable[[Batch, tuple[Recorder, ...]], Trace]
    path: str  # The layout's name, and "+native" if its inner loop is one native function.


@contextlib.contextmanager
def precision(name: str) -> Iterator[None]:
    """Computes in "float32" or "float64". JAX keeps these settings for each thread apart."""
    # By default a GPU rounds the inputs of a float32 matrix product to ten bits.
    with jax.enable_x64(name == "float64"), jax.default_matmul_precision("highest"):
        yield


def signature(tree: Any) -> Hashable:
    """What a compiled program depends on: structure, shapes and dtypes, but no values."""
    leaves, structure = jax.tree.flatten(tree)
    return (
        structure,
        tuple((leaf.shape, leaf.dtype) for leaf in leaves),
        jax.dtypes.result_type(float),
    )


def call_compiled(function: Callable[..., Any], static: tuple[Any, ...], *arguments: Any) -> Any:
    """`jit(function)(*static, *arguments)`, compiled once even if threads arrive together."""

    def compile_it() -> Any:
        return jax.jit(lambda *xs: function(*static, *xs)).lower(*arguments).compile()

    return jax.device_get(
        _compiled.get((function, static, signature(arguments)), compile_it)(*arguments)
    )


def play_batch(rounds: int, layout: Layout, batch: Batch, recorders: tuple[Recorder, ...]) -> Trace:
    """Traces of shape (rows, columns, checkpoints). A stream's tally has one column for all."""
    problem = problem_of(batch.game.stream, rounds)

    def play_row(row: Row) -> Trace:
        trace = layout.columns.map(
            lambda column: play(
                batch.cell(row, column),
                row.seed,
                batch.checkpoints,
                problem,
                recorders,
                layout.pace,
            ),
            batch.columns,
        )
        return (
            trace
            if batch.game.stream.adaptive
            else trace._replace(tally=take(trace.tally, slice(1)))
        )

    return layout.rows.map(play_row, batch.rows)


def program_for(
    rounds: int, layout: Layout, batch: Batch, recorders: tuple[Recorder, ...]
) -> Program:
    def trace(layout: Layout) -> jax.stages.Traced:
        return jax.jit(lambda *xs: play_batch(rounds, layout, *xs)).trace(batch, recorders)

    def build() -> Program:
        if layout.pace.native:
            traced = trace(layout)
            if native.can_compile(traced.jaxpr.jaxpr):
                with contextlib.suppress(jax.errors.JaxRuntimeError):
                    compiled = traced.lower().compile(native.COMPILER_OPTIONS)
                    return Program(compiled, layout.name + "+native" * native.took_effect(compiled))
        ordinary = dataclasses.replace(layout, pace=dataclasses.replace(layout.pace, native=False))
        return Program(trace(ordinary).lower().compile(), layout.name)

    return _compiled.get((rounds, layout, signature((batch, recorders))), build)
