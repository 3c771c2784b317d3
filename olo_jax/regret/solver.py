"""Minimises a convex sum of costs over a domain, and proves how close it came."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import cho_factor, cho_solve

from olo_jax.core import Cost, Domain, Scalar
from olo_jax.core.numerics import norm

# Sums an additive function of a cost over all the costs of the objective.
Objective = Callable[[Callable[[Cost], Any]], Any]

_ROUNDING = 1e-14
_LEAST_DAMPING = 1e-12


class Best(NamedTuple):
    """The least total cost lies in [loss - gap, loss]. The gap is infinite if none was proved."""

    point: Array
    loss: Array
    gap: Array


def uses_hessian(domain: Domain, dim: int) -> bool:
    """Newton's method ignores the scale of the features, and alone certifies an unbounded set."""
    return dim <= (256 if domain.bounded else 1024)


def expansion(cost: Cost, point: Array, *, hessian: bool) -> tuple[Array, Array, Array | None]:
    """The value, the gradient and, on request, the Hessian."""
    return *cost.value_and_grad(point), jax.hessian(cost)(point) if hessian else None


def isotropic_argmin(domain: Domain, around: Array, slope: Array, curvature: Scalar) -> Array:
    """Minimises `<slope, w> + curvature |w - around|^2 / 2` over the domain."""
    curved = curvature > 0
    nearest = domain.project(around - slope / jnp.where(curved, curvature, 1))
    return jnp.where(curved, nearest, domain.linear_argmin(slope))


class _Search(NamedTuple):
    point: Array
    value: Array
    grad: Array
    curvature: Array  # The Hessian, or one number that stands for it.
    damping: Array
    to_beat: Array  # The value, or a running mean of values when steps may go uphill.
    floor: Array  # The best lower bound on the minimum so far.
    distance: Array  # How far the value seems to be from the minimum.
    stalls: Array
    steps: Array


def minimize(objective: Objective, domain: Domain, start: Array) -> Best:
    """Projected Newton steps with Levenberg-Marquardt damping, in float64.

    In high dimension a Barzilai-Borwein number stands for the Hessian. The gap comes from
    convexity (Frank-Wolfe) or, on an unbounded set, from the Newton decrement.
    """
    newton = uses_hessian(domain, start.size)
    tolerance, patience, most_steps = (1e-10, 12, 200) if newton else (1e-8, 100, 3000)
    modulus = objective(lambda cost: cost.strong_convexity)
    modulus = 0.0 if modulus is None else modulus

    def convexity_gap(point: Array, grad: Array) -> Array:
        move = isotropic_argmin(domain, point, grad, modulus) - point
        gap = -(grad @ move + modulus / 2 * (move @ move))
        return jnp.where(jnp.isnan(gap), jnp.inf, gap)

    def newton_step(grad: Array, hessian: Array) -> Array:
        ridge = _LEAST_DAMPING * jnp.diag(hessian) + 1e-200
        return cho_solve(cho_factor(hessian + jnp.diag(ridge)), -grad)

    def propose(s: _Search) -> Array:
        flat = norm(s.grad) / (1 + norm(s.point)) + 1e-200  # Damps where there is no curvature.
        if not newton:
            return domain.project(
                s.point - s.grad / (s.curvature + s.damping * (s.curvature + flat))
            )
        metric = s.curvature + s.damping * jnp.diag(jnp.diag(s.curvature) + flat)
        return domain.project_weighted(s.point - cho_solve(cho_factor(metric), s.grad), metric)

    def step(s: _Search) -> _Search:
        # The first step evaluates the start, so that the objective is compiled once.
        opening = s.steps == 0
        point = lax.cond(opening, lambda: s.point, lambda: propose(s))
        value, grad, curvature = objective(lambda cost: expansion(cost, point, hessian=newton))
        move, noise = point - s.point, _ROUNDING * (1 + jnp.abs(value))
        if not newton:
            secant = (grad - s.grad) @ move / (move @ move)
            curvature = jnp.where(
                secant > 0, secant, jnp.where(opening, norm(grad), s.curvature / 2)
            )
        floor = jnp.fmax(
            s.floor, jnp.where(value < jnp.inf, value - convexity_gap(point, grad), -jnp.inf)
        )
        distance = value - floor
        if newton and not domain.bounded:
            distance = jnp.fmin(distance, -grad @ newton_step(grad, curvature))

        good = opening | (value <= s.to_beat + 1e-4 * jnp.minimum(s.grad @ move, 0) + noise)
        gained = opening | (value < s.value - noise) | (distance < s.distance / 2)
        memory = jnp.where(opening | newton, 0, 0.85)
        taken = _Search(
            point,
            value,
            grad,
            curvature,
            jnp.maximum(s.damping / 30, _LEAST_DAMPING),
            memory * s.to_beat + (1 - memory) * value,
            floor,
            distance,
            jnp.where(gained, 0, s.stalls + 1),
            s.steps + 1,
        )
        refused = s._replace(
            damping=jnp.maximum(s.damping * 8, 1e-4 if newton else 1),
            floor=floor,
            steps=s.steps + 1,
        )
        return jax.tree.map(lambda a, b: jnp.where(good, a, b), taken, refused)

    def unfinished(s: _Search) -> Array:
        far = s.distance > tolerance * (1 + jnp.abs(s.value))
        return far & (s.stalls < patience) & (s.steps < most_steps) & (s.damping < 1e15)

    zero, count = jnp.zeros(()), jnp.zeros((), int)
    curvature = jnp.zeros((start.size, start.size) if newton else ())
    first = _Search(
        start,
        zero,
        0 * start,
        curvature,
        zero + 1e-7,
        zero,
        zero - jnp.inf,
        zero + jnp.inf,
        count,
        count,
    )
    last = lax.while_loop(unfinished, step, first)

    gap = last.value - last.floor
    if newton and not domain.bounded:
        move = newton_step(last.grad, last.curvature)
        decrement = -last.grad @ move
        trusted = objective(lambda cost: 1.0 - cost.trusts(move)) == 0
        settled = decrement <= 1e-6 * (1 + jnp.abs(last.value))
        gap = jnp.fmin(gap, jnp.where(trusted & settled, decrement, jnp.inf))
    return Best(last.point, last.value, jnp.maximum(gap, 0))
