"""Schedules that need no horizon, and the field that takes a schedule in any spelling."""

from collections.abc import Callable
from dataclasses import MISSING
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from olo_jax.core import Scalar, Schedule, fields


class Constant(Schedule, kind="constant"):
    """`scale` in every round."""

    scale: Scalar = fields.number(1.0, at_least=0)

    def __call__(self, count: ArrayLike) -> Array:
        return jnp.broadcast_to(self.scale, jnp.shape(count))


class Power(Schedule, kind="power"):
    """`scale / (count + 1)^power`."""

    scale: Scalar = fields.number(1.0, at_least=0)
    power: Scalar = fields.number(0.5)

    def __call__(self, count: ArrayLike) -> Array:
        # exp and log are vectorised on a CPU; `**` is one library call for each run.
        return self.scale * jnp.exp(-self.power * jnp.log(count + 1.0))


class Function(Schedule):
    """`scale * function(count)`, for a function of your own or an optax schedule."""

    function: Callable[[Any], Any] = fields.static()
    scale: Scalar = fields.number(1.0, at_least=0)

    def __call__(self, count: ArrayLike) -> Array:
        return self.scale * jnp.asarray(self.function(count))


def step_size(default: Any = MISSING) -> Any:
    """Declares a field that takes a schedule, a function of the count, or a constant."""
    return fields.part(
        Schedule, default, lambda value: Function(value) if callable(value) else Constant(value)
    )
