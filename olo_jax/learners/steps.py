"""Bookkeeping for learners whose bounds assume that the step size never grows."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from olo_jax.core import Schedule
from olo_jax.core.numerics import slack


class Steps(NamedTuple):
    taken: Array  # An integer: float32 stops counting at 2^24.
    smallest: Array  # The smallest step taken so far; negative once a step has grown.

    @classmethod
    def start(cls, dtype: Any) -> "Steps":
        return cls(jnp.zeros((), jnp.int32), jnp.full((), jnp.inf, dtype))

    def take(self, schedule: Schedule) -> tuple[Array, "Steps"]:
        """This round's step size, and the record with it."""
        size = jnp.asarray(schedule(self.taken), self.smallest.dtype)
        grew = size > self.smallest * (1 + slack(size))
        return size, Steps(self.taken + 1, jnp.where(grew, -1, jnp.minimum(size, self.smallest)))

    def checks(self) -> dict[str, Array | bool]:
        return {
            "the step size grew or was negative": self.smallest >= 0,
            "the step size reached zero": self.smallest != 0,
        }
