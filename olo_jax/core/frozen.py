"""A stream's data never change, so what is derived from them need be derived only once."""

import weakref
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import jax
import numpy as np

T = TypeVar("T")

_derived: dict[int, dict[Hashable, Any]] = {}


def freeze(tree: T) -> T:
    """Read-only copies of the arrays in `tree`."""

    def copy(leaf: Any) -> np.ndarray:
        array = np.array(leaf, order="C")
        array.flags.writeable = False
        _derived[id(array)] = {}
        weakref.finalize(array, _derived.pop, id(array))
        return array

    return jax.tree.map(copy, tree)


def once(array: Any, key: Hashable, derive: Callable[[], T]) -> T:
    """`derive()`, kept for as long as `array` lives if it is frozen. It must not hold `array`."""
    kept = _derived.get(id(array), {})
    if key not in kept:
        kept[key] = derive()
    return kept[key]
