"""Keys whose names a component does not know in advance, such as a library function's."""

import dataclasses
import numbers
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import jax
import numpy as np

from olo_jax.core import fields
from olo_jax.core.component import Component, Problem
from olo_jax.errors import InputError, within


@jax.tree_util.register_pytree_with_keys_class
class Settings(Mapping[str, Any]):
    """An immutable mapping that dotted paths go through, as they go through a component.

    Floats, vectors of them and components are leaves. Anything else, integers too, is structure.
    `defaults` are entries that were left out, but that a path may still name and set.
    """

    def __init__(self, entries: Mapping[str, Any], defaults: Mapping[str, Any] | None = None):
        self._entries = {name: _read(name, value) for name, value in sorted(entries.items())}
        self._leaves = tuple(name for name, value in self._entries.items() if _is_leaf(value))
        self._defaults = tuple((defaults or {}).items())

    def __getitem__(self, name: str) -> Any:
        return self._entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    # By identity, as for components: entries may be arrays.
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __repr__(self) -> str:
        return repr(self._entries)

    def with_defaults(self) -> dict[str, Any]:
        return dict(self._defaults) | self._entries

    def declared(self) -> dict[str, dataclasses.Field]:
        """A field for each entry and default, which accepts other values of the same sort."""
        return {name: _field_like(name, value) for name, value in self.with_defaults().items()}

    def bind(self, problem: Problem) -> "Settings":
        parts = {}
        for name, value in self.items():
            if isinstance(value, Component):
                with within(name):
                    parts[name] = value.bind(problem)
        return self.updated(parts)

    def updated(self, changes: Mapping[str, Any]) -> Self:
        return type(self)({**self, **changes}, dict(self._defaults))

    def tree_flatten_with_keys(self) -> tuple[list[Any], tuple[Any, ...]]:
        children = [(jax.tree_util.DictKey(name), self[name]) for name in self._leaves]
        fixed = tuple((name, value) for name, value in self.items() if name not in self._leaves)
        return children, (self._leaves, fixed, self._defaults)

    @classmethod
    def tree_unflatten(cls, structure: tuple[Any, ...], children: Any) -> "Settings":
        node = object.__new__(cls)  # JAX passes placeholders, which would fail the checks.
        node._leaves, fixed, node._defaults = structure
        node._entries = dict(sorted([*fixed, *zip(node._leaves, children, strict=True)]))
        return node


def table(family: type[Component], defaults: Callable[[Mapping[str, Any]], Settings]) -> Any:
    """Declares a field that holds `Settings`, empty unless given.

    In a config, an entry with a `kind` is a component of `family`. `defaults` gives the empty
    table from the owner's other keys, so that a reader can tell a vector from an axis.
    """

    def read(value: Any) -> Settings:
        fields.require(isinstance(value, Mapping) and all(isinstance(name, str) for name in value))
        return Settings(value)

    accepts = f"a table of numbers, {family.family}s and other settings"
    return fields.Key(accepts, read, family=family, table=defaults).field(_EMPTY)


def _is_leaf(value: Any) -> bool:
    return isinstance(value, float | np.ndarray | jax.Array | Component)


def _field_like(name: str, value: Any) -> dataclasses.Field:
    field: dataclasses.Field
    value = _read(name, value)
    if isinstance(value, bool):
        field = fields.flag()
    elif isinstance(value, int):
        field = fields.count(at_least=0)
    elif _is_leaf(value):
        field = fields.vector() if np.ndim(value) else fields.number()
    else:
        field = fields.Key(static=True, vector=isinstance(value, tuple)).field()
    field.name = name
    return field


def _read(name: str, value: Any) -> Any:
    if isinstance(value, Component | jax.core.Tracer):
        return value
    if isinstance(value, np.generic) and not isinstance(value, np.floating):
        return value.item()
    if isinstance(value, list | tuple) and all(isinstance(x, numbers.Real) for x in value):
        value = tuple(value) if all(isinstance(x, int) for x in value) else np.array(value)
    if isinstance(value, float | np.floating | np.ndarray | jax.Array):
        if jax.dtypes.issubdtype(getattr(value, "dtype", float), jax.dtypes.prng_key):
            raise InputError(f"{name} cannot be a random key. Each run has one, from its seed.")
        if not np.isfinite(value).all():
            raise InputError(f"{name} must be finite, got {value}.")
        return float(value) if isinstance(value, float) else value
    value = tuple(value) if isinstance(value, list) else value
    try:
        hash(value)
    except TypeError:
        raise InputError(f"{name} must be a number or something hashable, got {value!r}.") from None
    return value


_EMPTY = Settings({})
