"""Minimises a smooth convex sum of costs over a domain, in float64."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from olo_jax.core import Cost, Domain
from olo_jax.core.numerics import norm
from olo_jax.regret.certificates import (
    ROUNDING,
    Best,
    Objective,
    Probe,
    bends_down,
    convexity_floor,
    decrement_floor,
    modulus_of,
)
from olo_jax.regret.moves import LEAST_DAMPING, model_move


class Search(NamedTuple):
    at: Probe  # The last point that was accepted.
    trial: Array  # The next point to try.
    damping: Array
    to_beat: Array  # The value, or a running mean of values when steps may go uphill.
    floor: Array  # The best lower bound on the minimum so far.
    promised: Array  # What an undamped Newton step would gain, where that is known.
    stalls: Array
    steps: Array

    @property
    def gap(self) -> Array:
        return self.at.value - self.floor


def uses_hessian(domain: Domain, dim: int) -> bool:
    """Newton's method ignores the scale of the features, and alone certifies an unbounded set."""
    return dim <= (256 if domain.bounded else 1024)


def expansion(cost: Cost, point: Array, *, hessian: bool) -> tuple[Array, Array, Array | None]:
    """The value, the gradient and, on request, the Hessian."""
    return *cost.value_and_grad(point), jax.hessian(cost)(point) if hessian else None


def minimize(objective: Objective, domain: Domain, start: Array) -> Best:
    """The gap comes from convexity or, on an unbounded set, from the Newton decrement."""
    newton = uses_hessian(domain, start.size)

    def close(search: Search) -> Array:
        distance = search.gap if domain.bounded else jnp.fmin(search.gap, search.promised)
        return distance <= (1e-10 if newton else 1e-8) * (1 + jnp.abs(search.at.value))

    last = descend(objective, domain, start, close)
    floor = last.floor
    if newton and not domain.bounded:
        floor = jnp.maximum(floor, decrement_floor(objective, last.at))
    if newton:
        floor = jnp.where(bends_down(last.at), -jnp.inf, floor)
    return Best.above(floor, last.at.point, last.at.value)


def descend(
    objective: Objective, domain: Domain, start: Array, close: Callable[[Search], Array]
) -> Search:
    """Projected Newton steps with backtracking, until the search is `close` or has stalled.

    In high dimension a Barzilai-Borwein number stands for the Hessian, and steps may go uphill.
    """
    newton = uses_hessian(domain, start.size)
    patience, most_steps, memory = (12, 300, 0.0) if newton else (100, 3000, 0.85)
    modulus = modulus_of(objective)

    def step(s: Search) -> Search:
        # The first step evaluates the start, so that the objective is compiled once.
        opening = s.steps == 0
        new = Probe(s.trial, *objective(lambda cost: expansion(cost, s.trial, hessian=newton)))
        if not newton:
            new = new._replace(curvature=jnp.where(opening, norm(new.grad), _secant(s.at, new)))
        floor = jnp.maximum(s.floor, convexity_floor(domain, new, modulus))

        slope, noise = s.at.grad @ (new.point - s.at.point), ROUNDING * (1 + jnp.abs(s.at.value))
        good = opening | (new.value <= s.to_beat + 1e-4 * jnp.minimum(slope, 0) + noise)
        gained = opening | (new.value < s.at.value - noise) | (new.value - floor < s.gap / 2)
        # Backtracking cannot mend a direction that rounding has spoilt, but damping can.
        spoilt = ~(slope < -noise) & ~(good & gained)
        damping = s.damping * jnp.where(spoilt, 1000, jnp.where(good, 1 / 100, 10))
        damping = jnp.maximum(damping, LEAST_DAMPING)

        at = jax.tree.map(lambda taken, kept: jnp.where(good, taken, kept), new, s.at)
        move = lax.cond(
            good | spoilt, lambda: model_move(domain, at, damping), lambda: _backtrack(at, new)
        )
        undamped = newton & good & (damping == LEAST_DAMPING)
        recent = jnp.where(opening, new.value, memory * s.to_beat + (1 - memory) * new.value)
        return Search(
            at=at,
            trial=at.point + move,
            damping=damping,
            to_beat=jnp.where(good, recent, s.to_beat),
            floor=floor,
            promised=jnp.where(undamped, jnp.abs(at.grad @ move), jnp.inf),
            stalls=jnp.where(good & gained, 0, s.stalls + (good | spoilt)),
            steps=s.steps + 1,
        )

    def unfinished(s: Search) -> Array:
        return ~close(s) & (s.stalls < patience) & (s.steps < most_steps)

    zero, count = jnp.zeros(()), jnp.zeros((), int)
    first = Search(
        at=Probe(start, zero, 0 * start, jnp.zeros((start.size, start.size) if newton else ())),
        trial=start,
        damping=zero + LEAST_DAMPING,
        to_beat=zero,
        floor=zero - jnp.inf,
        promised=zero + jnp.inf,
        stalls=count,
        steps=count,
    )
    return lax.while_loop(unfinished, step, first)


def _secant(old: Probe, new: Probe) -> Array:
    """The mean curvature between two points, or half the last one where there is none."""
    move = new.point - old.point
    curvature = (new.grad - old.grad) @ move / (move @ move)
    return jnp.where(curvature > 0, curvature, old.curvature / 2)


def _backtrack(at: Probe, beyond: Probe) -> Array:
    """The move to where the tangents at both ends meet: the minimum, if a kink lies between."""
    move = beyond.point - at.point
    near, far = at.grad @ move, beyond.grad @ move
    meeting = (at.value - beyond.value + far) / (far - near)
    return jnp.where(jnp.isfinite(meeting), jnp.clip(meeting, 1e-4, 0.5), 0.1) * move
