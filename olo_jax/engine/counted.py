"""The pace for a GPU: loops whose lengths are all known when they are compiled.

A GPU must ask the host about every branch, and about every turn of a loop of unknown length. So
the rounds go in segments of one length, and a segment that meets a checkpoint idles to its end.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from olo_jax.core.tracing import drop, inputs_read, restore
from olo_jax.engine.pace import Pace, Report, Run

_PLAYED_PER_IDLE = 8  # Segments are short enough that at most one round idles for so many played.


@dataclasses.dataclass(frozen=True)
class Counted(Pace):
    block: int  # The most rounds that are drawn at once.
    rounds: int
    unroll: int = 1

    def scan(
        self,
        step: Callable[[Run, Any], Run],
        run: Run,
        draw: Callable[[Array], Any],
        report: Callable[[Run, Array], Report],
        checkpoints: Array,
    ) -> Report:
        count = len(checkpoints)
        length = max(1, min(self.block, self.rounds // (_PLAYED_PER_IDLE * count)))
        segments = count + (self.rounds - count) // length  # Enough, wherever the checkpoints lie.
        offsets, zero = jnp.arange(length, dtype=jnp.int32), jnp.zeros((), jnp.int32)
        reported = inputs_read(lambda run: report(run, zero), run)

        def one_round(run: Any, inputs: tuple[Array, Any]) -> tuple[Any, None]:
            playing, drawn = inputs
            after = step(run, drawn)
            return jax.tree.map(lambda new, old: jnp.where(playing, new, old), after, run), None

        def segment(carry: tuple[Array, Array, Any, Any], _: None) -> tuple[Any, None]:
            t, slot, run, kept = carry
            left = checkpoints[slot] - t
            block = jax.vmap(draw)(t + jnp.minimum(offsets, left - 1))
            run = lax.scan(one_round, run, (offsets < left, block), unroll=self.unroll)[0]
            # A checkpoint's slot is overwritten until the checkpoint is reached.
            kept = jax.tree.map(lambda slots, x: slots.at[slot].set(x), kept, drop(run, reported))
            following = jnp.minimum(slot + (left <= length), count - 1)
            return (t + jnp.minimum(length, left), following, run, kept), None

        slots = jax.tree.map(lambda x: jnp.broadcast_to(x, (count, *x.shape)), drop(run, reported))
        *_, kept = lax.scan(segment, (zero, zero, run, slots), length=segments)[0]
        return lax.map(lambda at: report(restore(at[0]), at[1]), (kept, checkpoints))
