"""What the potentials that come in two versions share."""

from typing import Any, Self

import jax.numpy as jnp
from jax import Array

from olo_jax.core import Potential, Scalar, fields


class TwoVersions(Potential):
    """A potential that pays for squared slopes.

    Paying `a^2` needs no bound on the slopes, but leaves F not convex. So the version for the
    two-point rule pays `L^2` in every round instead.
    """

    lipschitz: Any = fields.derived()  # None in the version that pays a^2.

    def built_for(self, rule: str, lipschitz: Scalar) -> Self:
        return self.evolve(lipschitz=lipschitz if rule == "two_point" else None)

    def charged(self, slope: Array) -> Array:
        """The slope that a round pays for."""
        return slope if self.lipschitz is None else jnp.full_like(slope, self.lipschitz)
