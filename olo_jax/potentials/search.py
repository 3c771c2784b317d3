"""A batched search of a cube for the points where some conditions are broken the most."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.flatten_util import ravel_pytree

_GENERATIONS = 24
_PARENTS = 8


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
    centre, unravel = ravel_pytree({name: jnp.zeros(shape) for name, shape in shapes.items()})
    size, half = centre.size, -(-batch // 2)

    def draw(key: Array, count: int) -> Array:
        # Clipping puts many points on the faces, where violations tend to be.
        return jnp.clip(jax.random.uniform(key, (count, size), float, -1.5, 1.5), -1, 1)

    def at(point: Array) -> dict[str, Probe]:
        return probe(unravel(point))

    def generation(carry: tuple[Array, Any], key: Array) -> tuple[tuple[Array, Any], None]:
        parents, (noise, fresh) = carry[0], jnp.split(draw(key, 2 * half), 2)
        steps = jnp.geomspace(1, 1e-3, half)[:, None]
        near = jnp.clip(parents[jnp.arange(half) % len(parents)] + steps * noise, -1, 1)
        points = jnp.concatenate([parents, near, fresh])
        probes = jax.vmap(at)(points)
        ranks = {name: lax.top_k(found.excess, _PARENTS)[1] for name, found in probes.items()}
        worst = {name: _take(probes[name], rank[0]) for name, rank in ranks.items()}
        return (points[jnp.concatenate(list(ranks.values()))], worst), None

    @jax.jit
    def search(key: Array) -> dict[str, tuple[Array, Probe]]:
        blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(at, centre))
        first = jnp.tile(centre, (_PARENTS * len(blank), 1)), blank
        _, worst = lax.scan(generation, first, jax.random.split(key, _GENERATIONS))[0]
        return {name: (found.excess, found) for name, found in worst.items()}

    return jax.device_get(search(jax.random.key(seed)))


def _take(tree: Any, index: Any) -> Any:
    return jax.tree.map(lambda x: x[index], tree)
