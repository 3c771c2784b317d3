import math
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from olo_jax.core import Domain, Scalar


class Unconstrained(Domain, kind="unconstrained"):
    """All of space."""

    bounded: ClassVar[bool] = False

    def project(self, point: Array) -> Array:
        return point

    def project_weighted(self, point: Array, metric: Array) -> Array:
        return point

    def linear_argmin(self, slope: Array) -> Array:
        """Infinite wherever the slope is not zero: there is no minimiser."""
        return jnp.where(slope == 0, 0, -jnp.sign(slope) * jnp.inf)

    def diameter(self, dim: int) -> Scalar:
        return math.inf
