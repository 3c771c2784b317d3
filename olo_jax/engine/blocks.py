"""A scan over rounds that draws its inputs in blocks, and reports only at checkpoints."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from olo_jax.core.tracing import drop, inputs_read, loop_inputs_read, restore
from olo_jax.engine import native

Run = TypeVar("Run")
Report = TypeVar("Report")


@dataclasses.dataclass(frozen=True)
class Pace:
    """How the loop is cut up. No result depends on it, beyond rounding."""

    block: int  # The rounds that are drawn at once.
    native: bool  # Whether a block's rounds are compiled as one function.
    # Whether whole blocks get a scan of their own. A GPU runs a loop of known length without
    # asking the host; a CPU gains nothing, and would compile the step twice.
    counted: bool = False


def scan_to_checkpoints(
    step: Callable[[Run, Any], Run],
    run: Run,
    draw: Callable[[Array], Any],
    report: Callable[[Run, Array], Report],
    checkpoints: Array,
    pace: Pace,
) -> Report:
    """Folds `step` over `draw(0)`, `draw(1)`, ..., and stacks a report at each checkpoint.

    Each block is drawn once, wherever the checkpoints fall in it.
    """
    # The compiler cannot see through a native function, so what no report depends on is dropped
    # here: a context that nobody reads, or the sums behind a bound that nobody asked for.
    zero = jnp.zeros((), jnp.int32)
    reported = inputs_read(lambda run: report(run, zero), run)
    carried, fed = loop_inputs_read(step, run, jax.eval_shape(draw, zero), reported)

    def lean_step(run: Any, drawn: Any) -> Any:
        return drop(step(restore(run), restore(drawn)), carried)

    def draw_block(first: Array) -> Any:
        rounds = jnp.minimum(first + jnp.arange(pace.block, dtype=jnp.int32), checkpoints[-1] - 1)
        return jax.vmap(lambda t: drop(draw(t), fed))(rounds)

    def some_rounds(run: Any, block: Any, first: Array, stop: Array) -> Any:
        def at(index: Array, run: Any) -> Any:
            pick = functools.partial(
                lax.dynamic_index_in_dim, index=index, keepdims=False, allow_negative_indices=False
            )
            return lean_step(run, jax.tree.map(pick, block))

        def part() -> Any:
            return lax.fori_loop(first, stop, at, run)

        def whole() -> Any:
            return lax.scan(
                lambda run, drawn: (lean_step(run, drawn), None), run, block, pace.block
            )[0]

        return lax.cond(stop - first == pace.block, whole, part) if pace.counted else part()

    def to_checkpoint(carry: tuple[Array, Any, Any], checkpoint: Array) -> tuple[Any, Report]:
        def within_block(carry: tuple[Array, Any, Any]) -> tuple[Array, Any, Any]:
            t, block, run = carry
            first = t % pace.block
            block = lax.cond(first == 0, lambda: draw_block(t), lambda: block)
            count = jnp.minimum(pace.block - first, checkpoint - t)
            rounds = functools.partial(some_rounds, run, block, first, first + count)
            return t + count, block, native.run_as_one_function(rounds) if pace.native else rounds()

        carry = lax.while_loop(lambda carry: carry[0] < checkpoint, within_block, carry)
        return carry, report(restore(carry[2]), checkpoint)

    no_block = jax.tree.map(jnp.zeros_like, jax.eval_shape(draw_block, zero))
    return lax.scan(to_checkpoint, (zero, no_block, drop(run, carried)), checkpoints)[1]
