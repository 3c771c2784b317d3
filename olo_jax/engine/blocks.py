"""The pace for a CPU: each block of rounds is drawn once, wherever the checkpoints fall in it."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from olo_jax.core.tracing import drop, inputs_read, loop_inputs_read, restore
from olo_jax.engine import native
from olo_jax.engine.clock import ahead
from olo_jax.engine.pace import Pace, Report, Run


@dataclasses.dataclass(frozen=True)
class Blocks(Pace):
    block: int  # The rounds that are drawn at once.
    native: bool  # Whether a block's rounds are compiled as one function.

    def scan(
        self,
        step: Callable[[Run, Any], Run],
        run: Run,
        draw: Callable[[Array], Any],
        report: Callable[[Run, Array], Report],
        checkpoints: Array,
    ) -> Report:
        step, draw = ahead(step, run, draw)
        # The compiler cannot see through a native function, so what no report depends on is
        # dropped here: a context that nobody reads, or the sums behind a bound nobody asked for.
        zero = jnp.zeros((), jnp.int32)
        reported = inputs_read(lambda run: report(run, zero), run)
        carried, fed = loop_inputs_read(step, run, jax.eval_shape(draw, zero), reported)

        def draw_block(first: Array) -> Any:
            rounds = first + jnp.arange(self.block, dtype=jnp.int32)
            return jax.vmap(lambda t: drop(draw(t), fed))(jnp.minimum(rounds, checkpoints[-1] - 1))

        def some_rounds(run: Any, block: Any, first: Array, stop: Array) -> Any:
            def at(index: Array, run: Any) -> Any:
                drawn = jax.tree.map(
                    lambda x: lax.dynamic_index_in_dim(
                        x, index, keepdims=False, allow_negative_indices=False
                    ),
                    block,
                )
                after = drop(step(restore(run), restore(drawn)), carried)
                return native.after_first(after, run) if self.native else after

            return lax.fori_loop(first, stop, at, run)

        def to_checkpoint(carry: tuple[Array, Any, Any], checkpoint: Array) -> tuple[Any, Report]:
            def within_block(carry: tuple[Array, Any, Any]) -> tuple[Array, Any, Any]:
                t, block, run = carry
                first = t % self.block
                block = lax.cond(first == 0, lambda: draw_block(t), lambda: block)
                count = jnp.minimum(self.block - first, checkpoint - t)
                rounds = functools.partial(some_rounds, run, block, first, first + count)
                run = native.run_as_one_function(rounds) if self.native else rounds()
                return t + count, block, run

            carry = lax.while_loop(lambda carry: carry[0] < checkpoint, within_block, carry)
            return carry, report(restore(carry[2]), checkpoint)

        no_block = jax.tree.map(jnp.zeros_like, jax.eval_shape(draw_block, zero))
        return lax.scan(to_checkpoint, (zero, no_block, drop(run, carried)), checkpoints)[1]
