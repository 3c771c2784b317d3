"""Keeps an optimizer's arrays on the devices where the parameters are."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

T = TypeVar("T")


def sharded_like(likes: Any, function: Callable[..., T], *arguments: Any) -> T:
    """Calls the function, and shards each result like its counterpart in `likes`, if an array.

    Flattening hides a sharding from the compiler. And on a mesh with explicit axes every norm and
    reshape would have to say how it is sharded. Learners do not, so the compiler decides for them.
    """
    meshes = [jax.typeof(x).sharding.mesh for x in jax.tree.leaves(arguments)]
    explicit = next((mesh for mesh in meshes if mesh.explicit_axes), None)
    if explicit is None:
        return jax.tree.map(_alike, function(*arguments), likes)
    specs = jax.tree.map(lambda x: jax.typeof(x).sharding.spec, likes)
    with jax.sharding.use_abstract_mesh(explicit):
        return jax.sharding.auto_axes(function, out_sharding=specs)(*arguments)


def _alike(x: Array, like: Array) -> Array:
    """The partitioner shards both sides of a choice alike, before the compiler removes it."""
    if like.ndim and jax.device_count() > 1:
        return jnp.where(False, like.astype(x.dtype), x)
    return x
