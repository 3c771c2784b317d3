"""How much curvature a cost is known to have, which is what second-order bounds assume."""

import functools

import jax
import jax.numpy as jnp
from jax import Array

from olo_jax.core import Cost, Domain, Scalar
from olo_jax.costs import Function, LinearModel, Logistic, LogWealth, Square


def largest_gamma(
    cost: Cost | None, domain: Domain, point: Array, grad: Array, stated: Scalar | None
) -> Array:
    """A gamma for which, at every u in the domain and with `z = <grad, u - point>`,

        cost(u) >= cost(point) + z + gamma z^2 / 2.

    It is 0 if none is known. `stated` is the user's word for the exp-concavity, which counts only
    for a function of their own.
    """
    known = [jnp.zeros((), grad.dtype)]
    if cost is None:
        return known[0]
    if cost.strong_convexity is not None:
        known.append(cost.strong_convexity / (grad @ grad))
    if isinstance(cost, LinearModel) and isinstance(cost.loss, Square):
        known.append(1 / (2 * cost(point)))
    alpha = stated if isinstance(cost, Function) else _exp_concavity(cost, domain)
    if alpha is not None:
        # Exp-concavity bounds the rise by -log(1 - alpha z) / alpha. Against z^2 that is weakest at
        # the lowest z, where log(1 + s) <= s (6 + s) / (6 + 4 s) gives this.
        drop = grad @ (point - domain.linear_argmin(grad))
        known.append(1 / (1 / alpha + 2 / 3 * drop))
    return functools.reduce(jnp.fmax, known)


def _exp_concavity(cost: Cost, domain: Domain) -> Scalar | None:
    """An alpha for which `exp(-alpha cost)` is concave on the domain, if one is known."""
    if isinstance(cost, LogWealth):
        return 1.0
    if isinstance(cost, LinearModel) and isinstance(cost.loss, Logistic) and cost.l2 is None:
        signed = jnp.atleast_2d(cost.features * jnp.expand_dims(cost.loss.label, -1))
        lowest_margins = jax.vmap(lambda x: x @ domain.linear_argmin(x))(signed)
        return jnp.exp(jnp.min(lowest_margins))
    return None
