import jax.numpy as jnp
from jax import Array, lax

from olo_jax.core import Domain, Scalar, fields
from olo_jax.core.numerics import norm, norm_and_direction, safe_divide, slack

_MOST_STEPS = 100


class Ball(Domain, kind="ball"):
    """The Euclidean ball around the origin."""

    radius: Scalar = fields.number(1.0, above=0)

    def project(self, point: Array) -> Array:
        excess = (point @ point) * (1 / self.radius**2)

        def directly() -> Array:
            return point * jnp.where(excess > 1, lax.rsqrt(jnp.maximum(excess, 1)), 1)

        def rescaled() -> Array:
            length, direction = norm_and_direction(point)
            return jnp.where(length > self.radius, self.radius * direction, point)

        # Rescaling costs a second pass over the point, so it waits until a square overflows.
        return lax.cond(~(excess < jnp.inf), rescaled, directly)

    def project_weighted(self, point: Array, metric: Array) -> Array:
        def to_the_sphere() -> Array:
            if metric.ndim == 1:
                return self._shrink(point, metric)
            values, basis = jnp.linalg.eigh(metric)
            floor = jnp.finfo(values.dtype).eps * values[-1]
            return basis @ self._shrink(point @ basis, jnp.maximum(values, floor))

        return lax.cond(point @ point > self.radius**2, to_the_sphere, lambda: point)

    def _shrink(self, point: Array, weights: Array) -> Array:
        """`weights * point / (weights + shift)`, with the shift that gives it norm `radius`.

        1/norm is concave in the shift, so Newton's method rises to the root from 0.
        """

        def shrunk(shift: Array) -> Array:
            return safe_divide(weights, weights + shift) * point

        def outside(carry: tuple[Array, Array, int]) -> Array:
            _, length, steps = carry
            return (length > self.radius * (1 + slack(point) / 16)) & (steps < _MOST_STEPS)

        def newton(carry: tuple[Array, Array, int]) -> tuple[Array, Array, int]:
            shift, length, steps = carry
            slope = safe_divide((shrunk(shift) / length) ** 2, weights + shift).sum()
            shift += (length / self.radius - 1) / slope
            return shift, norm(shrunk(shift)), steps + 1

        zero = jnp.zeros((), point.dtype)
        shift = lax.while_loop(outside, newton, (zero, norm(shrunk(zero)), 0))[0]
        return self.project(shrunk(shift))

    def linear_argmin(self, slope: Array) -> Array:
        return -self.radius * norm_and_direction(slope)[1]

    def diameter(self, dim: int) -> Scalar:
        return 2 * self.radius
