"""Sums over the rounds of a stream, drawn again block by block so that none is stored."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from olo_jax.core import Adversary, Cost, Quadratic, Scalar
from olo_jax.core.numerics import size_of

_BLOCK_NUMBERS = 2**18
_BLOCK_ROUNDS = 256


class Block(Cost):
    """The weighted sum of a stack of costs."""

    costs: Cost
    weights: Array

    def sum(self, term: Callable[[Any], Any]) -> Any:
        terms = jax.vmap(lambda cost, _: term(cost))(self.costs, self.weights)
        return jax.tree.map(lambda x: jnp.tensordot(self.weights, x, 1), terms)

    def map(self, change: Callable[[Cost], Cost]) -> "Block":
        return Block(jax.vmap(change)(self.costs), self.weights)

    def __call__(self, action: Array) -> Array:
        return self.sum(lambda cost: cost(action))

    @property
    def strong_convexity(self) -> Scalar | None:
        return self.sum(lambda cost: cost.strong_convexity)

    def quadratic(self) -> Quadratic | None:
        return self.sum(lambda cost: cost.quadratic())

    def trusts(self, step: Array) -> Array:
        return self.sum(lambda cost: 1.0 - cost.trusts(step)) == 0


class History(NamedTuple):
    stream: Adversary  # One that does not see the action, already seeded.
    seed: Array

    def costs(self, rounds: Array) -> Cost:
        return jax.vmap(lambda t: self.stream.drawn(self.seed, t)[1])(rounds)

    def sum(self, term: Callable[[Cost], Any], start: Array | int, stop: Array) -> Any:
        """The sum of `term(cost)` over rounds `start` to `stop`, for an additive `term`."""
        one_round = jax.eval_shape(self.costs, jnp.zeros(1, jnp.int32))
        length = max(1, min(_BLOCK_ROUNDS, _BLOCK_NUMBERS // max(size_of(one_round), 1)))

        # Whole passes over a table all have the same sum, so the first stands for them all.
        period = self.stream.period or 1
        first = -(-start // period) * period
        passes = jnp.maximum((stop - first) // period, 1) if self.stream.period else 1
        skipped = (passes - 1) * period
        end = stop - skipped

        def block(index: Array | int) -> Any:
            visit = start + index * length + jnp.arange(length, dtype=jnp.int32)
            repeats = jnp.where((visit >= first) & (visit - first < period), passes, 1)
            rounds = jnp.minimum(
                jnp.where(visit - first < period, visit, visit + skipped), stop - 1
            )
            weights = jnp.where(visit < end, repeats, 0).astype(float)
            return term(Block(self.costs(rounds.astype(jnp.int32)), weights))

        def add(index: Array, total: Any) -> Any:
            return jax.tree.map(jnp.add, total, block(index))

        zero = jax.tree.map(jnp.zeros_like, jax.eval_shape(block, 0))
        return lax.fori_loop(0, -(-(end - start) // length), add, zero)
