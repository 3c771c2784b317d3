"""Dotted paths into a component, such as `learner.step_size.scale`."""

import dataclasses
import hashlib
import os
from collections.abc import Mapping
from typing import Any, TypeVar

import jax
import numpy as np

from olo_jax.core import fields
from olo_jax.core.component import Component
from olo_jax.errors import InputError, unknown

C = TypeVar("C", bound=Component)


def resolve(root: Component, path: str) -> tuple[str, fields.Key]:
    """The full spelling of a path that can be swept, and the key at its end."""
    known = _settings(root)
    if path in known:
        return path, known[path]
    if inside := [full for full in known if full.startswith(f"{path}.")]:
        if shorthand := value_at(root, path).shorthand:
            return resolve(root, f"{path}.{shorthand}")
        raise InputError(f"{path} is not a single setting. Sweep one of: {', '.join(inside)}.")
    raise unknown("path", path, known)


def _settings(node: Component, prefix: str = "") -> dict[str, fields.Key]:
    found: dict[str, fields.Key] = {}
    for name, field in node.keys().items():
        value, key = getattr(node, name), fields.key_of(field)
        if isinstance(value, Component):
            found |= _settings(value, f"{prefix}{name}.")
        elif not key.bulk and key.family is None:
            found[prefix + name] = key
    return found


def value_at(root: Component, path: str) -> Any:
    node: Any = root
    for name in path.split("."):
        node = getattr(node, name)
    return node


def with_values(root: C, values: Mapping[str, Any], *, checked: bool) -> C:
    """`root` with a new value at each path. Under `jit`, pass `checked=False`."""
    changes: dict[str, Any] = {}
    deeper: dict[str, dict[str, Any]] = {}
    for path, value in values.items():
        name, _, rest = path.partition(".")
        if rest:
            deeper.setdefault(name, {})[rest] = value
        else:
            changes[name] = value
    for name, inner in deeper.items():
        changes[name] = with_values(getattr(root, name), inner, checked=checked)
    return root.replace(**changes) if checked and changes else root.evolve(**changes)


def describe(value: Any) -> Any:
    """A component as JSON-ready tables with every default spelled out, and data as a digest."""
    if isinstance(value, Component):
        table = {"kind": value.kind or type(value).__qualname__}
        for name, field in value.keys().items():
            if not fields.key_of(field).bulk:
                table[name] = describe(getattr(value, name))
        bulk = [
            getattr(value, field.name)
            for field in dataclasses.fields(value)  # type: ignore[arg-type]
            if fields.key_of(field).bulk and not field.init
        ]
        return table | ({"data": _digest(bulk)} if jax.tree.leaves(bulk) else {})
    if isinstance(value, Mapping):
        return {str(name): describe(entry) for name, entry in value.items()}
    if isinstance(value, list | tuple):
        return [describe(entry) for entry in value]
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.path.basename(value)  # The digest identifies the data; its folder may move.
    if value is None or isinstance(value, str | int | float):
        return value
    return getattr(value, "__qualname__", type(value).__qualname__)


def _digest(tree: Any) -> str:
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(tree):
        array = np.ascontiguousarray(leaf)
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(array.data)
    return digest.hexdigest()
