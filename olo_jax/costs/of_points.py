"""Costs that are not a loss of a prediction. A linear cost is `Quadratic(slope)`."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

from olo_jax.core import Cost, Quadratic, Scalar, fields


class SquaredDistance(Cost):
    """`curvature |w - target|^2 / 2`."""

    target: Array
    curvature: Scalar = 1.0

    def __call__(self, action: Array) -> Array:
        error = action - self.target
        return self.curvature / 2 * (error @ error)

    @property
    def strong_convexity(self) -> Scalar:
        return self.curvature

    def quadratic(self) -> Quadratic:
        at_origin = self(jnp.zeros_like(self.target))
        return Quadratic(-self.curvature * self.target, self.curvature, at_origin)


class LogWealth(Cost):
    """`-log <w, relatives>`, so that the final wealth is `exp(-loss)`."""

    relatives: Array

    def __call__(self, action: Array) -> Array:
        return -jnp.log(self.relatives @ action)


class Function(Cost):
    """`function(w, example)`, differentiated by JAX."""

    function: Callable[[Array, Any], Array] = fields.static()
    example: Any = None
    is_convex: bool = fields.flag(False)

    def __call__(self, action: Array) -> Array:
        return self.function(action, self.example)

    @property
    def convex(self) -> bool:
        return self.is_convex
