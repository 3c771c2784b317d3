"""A batched search of a cube for the points where some conditions are broken the most."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

_GENERATIONS = 24
_PARENTS = 48


class Probe(NamedTuple):
    """One condition, `left <= right`, at one place."""

    left: Array
    right: Array
    where: dict[str, Any]

    @property
    def excess(self) -> Array:
        """By how much it fails, beyond rounding. A side that is not a number fails outright."""
        gap = self.left - self.right - 1e-9 * (1 + jnp.abs(self.left) + jnp.abs(self.right))
        overflowed = jnp.isinf(self.left) | jnp.isinf(self.right)
        return jnp.where(overflowed, -jnp.inf, jnp.where(jnp.isnan(gap), jnp.inf, gap))


def worst_probes(
    probe: Callable[[dict[str, Array]], dict[str, Probe]],
    shapes: dict[str, tuple[int, ...]],
    batch: int,
    seed: int,
) -> dict[str, tuple[Array, Probe]]:
    """For each condition, the largest excess found and its place, among arrays of `shapes` with
    entries in [-1, 1].

    Each generation draws half of its points afresh, and half near the worst places so far.
    """
    centre, unravel = ravel_pytree({name: np.zeros(shape) for name, shape in shapes.items()})
    rng, half = np.random.default_rng(seed), -(-batch // 2)

    # A search is over in far less time than the optimiser would take.
    @functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})
    def survey(points: Array) -> dict[str, tuple[Array, Probe]]:
        probes = jax.vmap(lambda point: probe(unravel(point)))(points)
        return {name: (found.excess, _worst(found)) for name, found in probes.items()}

    def draw(count: int) -> np.ndarray:
        # Clipping puts many points on the faces, where violations tend to be.
        return rng.uniform(-1.5, 1.5, (count, centre.size)).clip(-1, 1)

    parents, steps = draw(_PARENTS), np.geomspace(1, 1e-3, half)[:, None]
    for _ in range(_GENERATIONS):
        near = np.resize(parents, (half, centre.size)) + steps * draw(half)
        points = np.concatenate([parents, near.clip(-1, 1), draw(half)])
        found = jax.device_get(survey(points))
        ranks = np.array([np.argsort(-excess) for excess, _ in found.values()])
        parents = points[ranks.T.ravel()[:_PARENTS]]  # The conditions take turns.
    return {name: (excess.max(), worst) for name, (excess, worst) in found.items()}


def _worst(probes: Probe) -> Probe:
    index = jnp.argmax(probes.excess)
    return jax.tree.map(lambda x: x[index], probes)
