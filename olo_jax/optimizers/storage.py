"""Lays out the states of all blocks as one, the way optax does.

It has the type of the learner's own state. A field with a number for each parameter is a tree like
the parameters, so whatever shards or saves those by name serves it too. Any other field is an
array, or a tuple with one for each block if they can differ.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import jax

from olo_jax.errors import InputError
from olo_jax.optimizers.lean import Fields, Lean


def join(leans: Sequence[Lean], fields: Sequence[Fields], tree: Any) -> Any:
    """One state from the fields of each block. `tree` is the structure of the parameters."""

    def joined(field: int, values: tuple[Any, ...]) -> Any:
        if all(lean.is_split(field) for lean in leans):
            return tree.unflatten(jax.tree.leaves(values) if tree.num_leaves else [])
        return values[0] if _is_shared(leans, field) else values

    columns = enumerate(zip(*fields, strict=True))
    return leans[0].structure.unflatten(itertools.starmap(joined, columns))


def split(leans: Sequence[Lean], state: Any) -> list[Fields]:
    def by_block(field: int, value: Any) -> Sequence[Any]:
        if all(lean.is_split(field) for lean in leans):
            return grouped(leans, value)
        return [value] * len(leans) if _is_shared(leans, field) else value

    columns = list(itertools.starmap(by_block, enumerate(leans[0].structure.flatten_up_to(state))))
    return [[column[i] for column in columns] for i in range(len(leans))]


def grouped(leans: Sequence[Lean], tree: Any) -> list[Any]:
    """Each block's leaves of a tree like the parameters, or None for each if the tree is None."""
    if tree is None:
        return [None] * len(leans)
    leaves = jax.tree.leaves(tree)
    if [leaf.shape for leaf in leaves] != [shape for lean in leans for shape in lean.block.shapes]:
        raise InputError(
            "the gradients, the parameters and the state do not have the same shapes. Give "
            "`update` the state that `init` made from these parameters."
        )
    rest = iter(leaves)
    return [list(itertools.islice(rest, len(lean.block.shapes))) for lean in leans]


def _is_shared(leans: Sequence[Lean], field: int) -> bool:
    """Where each coordinate moves by itself, a single number cannot depend on the gradients."""
    return (
        len(leans) == 1
        or not any(lean.kept[field] for lean in leans)
        or all(lean.block.coordinatewise and not lean.shapes[field].ndim for lean in leans)
    )
