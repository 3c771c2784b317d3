import jax.numpy as jnp
from jax import Array, lax

from olo_jax.core import Domain, Scalar, fields
from olo_jax.core.numerics import safe_divide

_NEWTON_STEPS = 10


class LpBall(Domain, kind="lp_ball"):
    """The points with `sum |w|^p <= radius^p`, for p > 1."""

    p: Scalar = fields.number(above=1)
    radius: Scalar = fields.number(1.0, above=0)

    @property
    def _dual(self) -> Scalar:
        return self.p / (self.p - 1)

    def project(self, point: Array) -> Array:
        def to_the_sphere() -> Array:
            nearest = self._nearest(jnp.abs(point) / self.radius)
            return jnp.sign(point) * nearest * (self.radius / _norm(nearest, self.p))

        return lax.cond(_norm(point, self.p) > self.radius, to_the_sphere, lambda: point)

    def _nearest(self, sizes: Array) -> Array:
        """Solves `z + pull z^(p - 1) = sizes`, and bisects for the pull that gives z norm 1."""
        target = jnp.log(jnp.where(sizes > 0, sizes, 1))

        def solve(pull: Array) -> Array:
            # The equation is convex in log z, so Newton's method falls to the root from above.
            def newton(_: int, log_z: Array) -> Array:
                total = jnp.logaddexp(log_z, jnp.log(pull) + (self.p - 1) * log_z)
                share = jnp.exp(log_z - total)
                return log_z - (total - target) / (share + (1 - share) * (self.p - 1))

            above = jnp.minimum(target, (target - jnp.log(pull)) / (self.p - 1))
            return jnp.where(sizes > 0, jnp.exp(lax.fori_loop(0, _NEWTON_STEPS, newton, above)), 0)

        def halve(_: int, ends: tuple[Array, Array]) -> tuple[Array, Array]:
            middle = (ends[0] + ends[1]) / 2
            outside = jnp.sum(solve(middle) ** self.p) > 1
            return jnp.where(outside, middle, ends[0]), jnp.where(outside, ends[1], middle)

        most = _norm(sizes, self._dual)
        return solve(lax.fori_loop(0, jnp.finfo(most.dtype).nmant, halve, (0 * most, most))[1])

    def linear_argmin(self, slope: Array) -> Array:
        shares = safe_divide(jnp.abs(slope), _norm(slope, self._dual))
        return -self.radius * jnp.sign(slope) * shares ** (self._dual - 1)

    def diameter(self, dim: int) -> Scalar:
        return 2 * self.radius * dim ** jnp.maximum(1 / 2 - 1 / self.p, 0)


def _norm(x: Array, p: Scalar) -> Array:
    largest = jnp.max(jnp.abs(x))
    return largest * jnp.sum(safe_divide(jnp.abs(x), largest) ** p) ** (1 / p)
