"""Keeps an optimizer's arrays where the parameters are, and as precise as they can be."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.experimental.shard_alike import shard_alike
from jax.sharding import PartitionSpec

T = TypeVar("T")


def placed_like(leaf: Array, x: Array) -> Array:
    """`x` in a buffer of its own, fit for donation, and sharded like a leaf of its shape."""
    return jnp.zeros_like(leaf, x.dtype) + x if x.shape == leaf.shape else jnp.copy(x)


def stored_like(like: Array, x: Array) -> Array:
    """`x` with the dtype and the sharding of `like`, which flattening hides from the compiler."""
    x = x.astype(like.dtype)
    return shard_alike(x, like)[0] if x.ndim and jax.device_count() > 1 else x


def unsharded(leaf: Array) -> Array:
    """The leaf without the explicit sharding that would keep it from being flattened."""
    sharding = jax.typeof(leaf).sharding
    if not sharding.mesh.explicit_axes:
        return leaf
    with jax.sharding.use_abstract_mesh(sharding.mesh):
        return jax.sharding.reshard(leaf, PartitionSpec())


def sharded_as_given(function: Callable[[T, Any], T], carried: T, read: Any) -> T:
    """Calls a function that returns a new `carried`, and shards the new like the old.

    On a mesh with explicit axes every norm and reshape would have to say how it is sharded.
    Learners do not, so the compiler decides for them.
    """
    shardings = jax.tree.map(lambda x: jax.typeof(x).sharding, carried)
    meshes = [s.mesh for s in jax.tree.leaves(shardings) if s.mesh.explicit_axes]
    if not meshes:
        return function(carried, read)
    specs = jax.tree.map(lambda sharding: sharding.spec, shardings)
    with jax.sharding.use_abstract_mesh(meshes[0]):
        return jax.sharding.auto_axes(function, out_sharding=specs)(carried, read)


def is_coarse(leaf: Array) -> bool:
    return leaf.dtype.itemsize < 4


def with_remainder(move: Array, leaf: Array, dtype: Any) -> tuple[Array, Array]:
    """An update of `dtype` for a coarse leaf, and the part of `move` that rounding loses."""

    def rounded(x: Array, to: Any) -> Array:
        # XLA may skip a cast to fewer bits and back, but not this.
        return lax.reduce_precision(x, jnp.finfo(x.dtype).nexp, jnp.finfo(to).nmant)

    before = leaf.astype(move.dtype)
    update = rounded(rounded(before + move, leaf.dtype) - before, dtype)
    return update, move - (rounded(before + update, leaf.dtype) - before)
