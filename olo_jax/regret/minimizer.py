"""A best point of a single round's cost, quickly enough to be found in every round."""

import jax.numpy as jnp
from jax import Array, lax

from olo_jax.core import Cost, Domain
from olo_jax.costs import LinearModel, LogWealth
from olo_jax.errors import InputError
from olo_jax.regret.certificates import isotropic_argmin


def round_minimizer(cost: Cost, domain: Domain) -> Array:
    """Exact, up to rounding. Raises `InputError` for a cost that would need a solver."""
    form = cost.quadratic()
    if form is not None and form.isotropic and form.curvature is not None:
        return isotropic_argmin(domain, jnp.zeros_like(form.slope), form.slope, form.curvature)
    if not domain.bounded:
        raise InputError(
            "a round's cost has no single best point in an unbounded set. "
            "Name a bounded comparator set, such as a ball."
        )
    if form is not None and form.curvature is None:
        return domain.linear_argmin(form.slope)
    if isinstance(cost, LogWealth):
        return domain.linear_argmin(-cost.relatives)
    if isinstance(cost, LinearModel) and _has_one_score(cost):
        return _best_between(cost, *map(domain.linear_argmin, (cost.features, -cost.features)))
    raise InputError(
        "a round's best point is known for linear costs, squared distances, portfolios, and one "
        "example with one score and no l2 term. Use a stream of those, or one with its own path."
    )


def _has_one_score(cost: LinearModel) -> bool:
    return cost.shares is None and cost.l2 is None and cost.loss.labels != "classes"


def _best_between(cost: LinearModel, lowest: Array, highest: Array) -> Array:
    """Every score that the domain allows is met between these points, so bisection suffices."""
    low, high = cost.predict(lowest), cost.predict(highest)

    def halve(_: Array, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
        share, width = bracket[0], bracket[1] / 2
        falling = cost.loss.value_and_grad(low + (share + width) * (high - low))[1] < 0
        return share + width * falling, width

    whole = jnp.zeros_like(low), jnp.ones_like(low)
    share, width = lax.fori_loop(0, jnp.finfo(low.dtype).nmant, halve, whole)
    return lowest + (share + width) * (highest - lowest)
