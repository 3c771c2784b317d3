"""The least of a learner's state that an optimizer must store, read off the learner's trace.

An optimizer reports no bound, and its caller holds the point. So the sums behind the bound go,
and so does the state's copy of the point. What is left is what optax itself would keep.
"""

import dataclasses
import itertools
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from olo_jax.core import Learner, Round, Total
from olo_jax.core.tracing import inputs_read, loop_inputs_read, offsets
from olo_jax.domains import Simplex, Unconstrained
from olo_jax.optimizers.blocks import Block, constraint


@dataclasses.dataclass(frozen=True)
class Lean:
    block: Block
    shapes: Any  # Of the whole state.
    kept: list[bool]  # For each of its leaves.
    point: int | None  # The leaf that is the play, if one is.
    # Whether a move depends on where the parameters are, as a projection does. If not, it is the
    # difference of two plays.
    absolute: bool

    @classmethod
    def of(cls, learner: Learner, block: Block, key: Array) -> Self:
        vector = jax.ShapeDtypeStruct(block.shape, block.dtype)
        shapes = jax.eval_shape(learner.init, vector, key)
        given = vector, jax.ShapeDtypeStruct((), block.dtype)

        def step(state: Any, given: tuple[Any, Any]) -> Any:
            return advance(learner, state, *given)

        wanted = inputs_read(learner.predict, shapes)
        kept = jax.tree.leaves(loop_inputs_read(step, shapes, given, wanted)[0])

        def outputs(inputs: tuple[Any, Any]) -> tuple[Array, list[Array]]:
            following = jax.tree.leaves(step(*inputs))
            return learner.predict(inputs[0]), list(itertools.compress(following, kept))

        # A leaf that is only added to the play, and to itself, cancels in a difference of plays.
        shifts, stored = offsets(outputs, (shapes, given)), _indices(kept)
        anchors = [i for i in stored if shifts[i] == [True, *(i == j for j in stored)]]
        point = _leaf_played(learner, shapes)
        confined = not isinstance(constraint(learner), Unconstrained) or isinstance(
            getattr(learner, "domain", None), Simplex
        )
        kept = [keep and i not in (*anchors, point) for i, keep in enumerate(kept)]
        return cls(block, shapes, kept, point, not anchors and (confined or point is not None))

    def pack(self, state: Any) -> Any:
        """The state as plain arrays, with None for what is not kept."""
        leaves, structure = jax.tree.flatten(state)
        pairs = zip(leaves, jax.tree.leaves(self.shapes), self.kept, strict=True)
        packed = [self._packed(x, like) if keep else None for x, like, keep in pairs]
        return jax.tree.unflatten(structure, packed)

    def _packed(self, x: Array, like: Any) -> Array:
        if _is_key(like):
            return jax.random.key_data(x)
        # In the shape of its leaf, it can be sharded like it.
        mirrors = len(self.block.shapes) == 1 and like.shape == self.block.shape
        return jnp.asarray(x, like.dtype).reshape(self.block.shapes[0] if mirrors else like.shape)

    def unpack(self, packed: Any, params: Array | None) -> Any:
        """A whole state, with the parameters for its point if it is absolute, and else zeros."""
        likes, structure = jax.tree.flatten(self.shapes)
        leaves: list[Any] = [jnp.zeros(like.shape, like.dtype) for like in likes]
        for i, x in zip(_indices(self.kept), jax.tree.leaves(packed), strict=True):
            if _is_key(likes[i]):
                leaves[i] = jax.random.wrap_key_data(x, dtype=likes[i].dtype)
            else:
                leaves[i] = jnp.asarray(x, likes[i].dtype).reshape(likes[i].shape)
        if self.absolute and self.point is not None:
            leaves[self.point] = params
        return jax.tree.unflatten(structure, leaves)


def advance(learner: Learner, state: Any, grad: Array, loss: Array | None) -> Any:
    """A round in which arrays are summed plainly, as in optax: Kahan's method would double them."""

    def plain(node: Any) -> Any:
        is_array = isinstance(node, Total) and node.value.ndim
        return node._replace(excess=jnp.zeros_like(node.value)) if is_array else node

    state = jax.tree.map(plain, state, is_leaf=lambda node: isinstance(node, Total))
    seen = Round(action=learner.predict(state), loss=loss if "loss" in learner.needs else None)
    return learner.update(state, grad, seen)


def _leaf_played(learner: Learner, shapes: Any) -> int | None:
    found: list[int] = []

    def look(state: Any) -> None:
        play = learner.predict(state)
        found.extend(_indices([leaf is play for leaf in jax.tree.leaves(state)]))

    jax.eval_shape(look, shapes)
    return found[0] if found else None


def _indices(flags: list[bool]) -> list[int]:
    return [i for i, flag in enumerate(flags) if flag]


def _is_key(like: Any) -> bool:
    return jax.dtypes.issubdtype(like.dtype, jax.dtypes.prng_key)
