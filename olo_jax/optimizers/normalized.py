from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from olo_jax.core import Learner, Round, fields
from olo_jax.core.numerics import norm


class NormalizedState(NamedTuple):
    largest: Array
    inner: Any


class Normalized(Learner[NormalizedState]):
    """Gives `inner` the gradient `g_t / G_t`, where G_t is the largest size up to round t.

    Its bound then holds for the regret with round t weighted by `1 / G_t`. A size is a norm or,
    for a coordinate-wise learner, each coordinate's absolute value.
    """

    inner: Learner = fields.part(Learner)

    @property
    def coordinatewise(self) -> bool:  # type: ignore[override]
        return self.inner.coordinatewise

    def init(self, start: Array, key: Array | None = None) -> NormalizedState:
        shape = start.shape if self.coordinatewise else ()
        least = jnp.full(shape, jnp.finfo(start.dtype).tiny, start.dtype)
        return NormalizedState(least, self.inner.init(start, key))

    def predict(self, state: NormalizedState, context: Any = None) -> Array:
        return self.inner.predict(state.inner)

    def update(self, state: NormalizedState, grad: Array, seen: Round = Round()) -> NormalizedState:
        largest = jnp.maximum(state.largest, jnp.abs(grad) if self.coordinatewise else norm(grad))
        return NormalizedState(largest, self.inner.update(state.inner, grad / largest, seen))
