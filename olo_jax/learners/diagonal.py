"""What the learners with a step size for each coordinate share."""

import jax.numpy as jnp
from jax import Array

from olo_jax.core import Domain, Scalar
from olo_jax.core.numerics import safe_divide
from olo_jax.domains import Box, Simplex


def descend(domain: Domain, point: Array, push: Array, metric: Array) -> Array:
    """Moves by `-push / metric`, and projects in that metric.

    Off a box, the Euclidean projection would settle at a point that is not the best one.
    """
    return domain.project_weighted(point - safe_divide(push, metric), metric)


def blend(average: Array, term: Scalar, decay: Scalar) -> Array:
    """The next value of an exponential moving average."""
    return (decay * average + (1 - decay) * term).astype(average.dtype)


def largest_side(domain: Domain, dim: int) -> Scalar:
    """A bound on how far apart two points of the domain are in any one coordinate."""
    if isinstance(domain, Box):
        return jnp.max(domain.high - domain.low)
    return 1.0 if isinstance(domain, Simplex) else domain.diameter(dim)
