"""Divides the leaves of a model into blocks, each of which is one learner's point."""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from olo_jax import potentials
from olo_jax.core import Domain, Learner, Problem, Schedule
from olo_jax.domains import Box, NuclearBall, Unconstrained
from olo_jax.errors import InputError
from olo_jax.schedules.shaped import Shaped

Shape = tuple[int, ...]


class Block(NamedTuple):
    indices: tuple[int, ...]  # Of its leaves.
    shapes: tuple[Shape, ...]
    dtype: Any  # At least float32, in which sums keep growing.
    # For a coordinate-wise learner: where the leaf begins in the whole vector, and its length.
    place: tuple[int, int] | None = None

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes))

    @property
    def shape(self) -> Shape:
        """Of the learner's point."""
        return self.shapes[0] if self.place else (self.size,)

    def gather(self, leaves: Sequence[Array] | Mapping[int, Array]) -> Array:
        own = [leaves[index].astype(self.dtype) for index in self.indices]
        return own[0] if self.place else jnp.concatenate([leaf.ravel() for leaf in own])

    def scatter(self, point: Array) -> dict[int, Array]:
        ends = list(itertools.accumulate(map(math.prod, self.shapes)))
        parts = [point] if self.place else jnp.split(point, ends[:-1])
        return dict(zip(self.indices, map(jnp.reshape, parts, self.shapes), strict=True))

    def fit(self, learner: Learner, horizon: int | None) -> Learner:
        """The learner, bound to this block as it would be to a game."""

        def prepared(node: Any) -> Any:
            if isinstance(node, Shaped):
                return _Unbound(node) if horizon is None else node
            if isinstance(node, _OF_MATRICES) and node.rows is None and len(self.shapes) == 1:
                return node.evolve(rows=math.prod(self.shapes[0][:-1]))
            return node

        learner = jax.tree.map(
            prepared, learner, is_leaf=lambda node: isinstance(node, (Shaped, *_OF_MATRICES))
        )
        first, dim = self.place or (0, self.size)
        learner = learner.evolve(start=None).bind(Problem(dim, horizon))  # type: ignore[arg-type]

        def own(x: Any) -> Any:
            return x[first : first + self.size].reshape(self.shape) if jnp.ndim(x) else x

        if self.place and isinstance(box := constraint(learner), Box):
            learner = learner.evolve(domain=jax.tree.map(own, box))
        # Python's numbers stay as they are, as in optax, so that 1 - b2 is exact.
        return jax.tree.map(functools.partial(_narrowed, dtype=self.dtype), learner)


_OF_MATRICES = (NuclearBall, potentials.Matrix)


class _Unbound(Schedule):
    """A schedule with no horizon to take. If it needs one, it says so when it is called."""

    inner: Schedule

    def bind(self, problem: Problem) -> "_Unbound":
        return self

    def __call__(self, count: Any) -> Array:
        return self.inner(count)


def _narrowed(leaf: Any, dtype: Any) -> Any:
    is_float = hasattr(leaf, "dtype") and jnp.issubdtype(leaf.dtype, jnp.floating)
    return jnp.asarray(leaf, dtype) if is_float else leaf


def constraint(learner: Learner) -> Domain:
    """The set that a learner is told to stay in. A `domain` that is not a key is not that."""
    return learner.domain if "domain" in learner.keys() else Unconstrained()  # type: ignore[attr-defined]  # noqa: SIM118


def blocks_of(leaves: Sequence[Array], learner: Learner, *, per_leaf: bool) -> list[Block]:
    used = {index: leaf for index, leaf in enumerate(leaves) if leaf.size}
    for leaf in used.values():
        if not jnp.issubdtype(leaf.dtype, jnp.floating):
            raise InputError(
                f"parameters must be real floating-point numbers, got {leaf.dtype}. Leave integers "
                "out with optax.masked, and split complex ones with "
                "optax.contrib.split_real_and_imaginary."
            )

    def block(indices: Sequence[int], place: tuple[int, int] | None = None) -> Block:
        wide = any(used[index].dtype == jnp.float64 for index in indices)
        shapes = tuple(used[index].shape for index in indices)
        return Block(tuple(indices), shapes, jnp.float64 if wide else jnp.float32, place)

    if learner.coordinatewise and isinstance(constraint(learner), Unconstrained | Box):
        *firsts, dim = itertools.accumulate((leaf.size for leaf in used.values()), initial=0)
        return [block([index], (first, dim)) for index, first in zip(used, firsts, strict=True)]
    if per_leaf or not used:
        return [block([index]) for index in used]
    return [block(list(used))]
