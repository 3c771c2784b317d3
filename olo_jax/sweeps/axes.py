"""The axes of a sweep: checked values at a path of the game."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from olo_jax.core import Component, fields
from olo_jax.core.paths import describe, field_at, resolve, value_at
from olo_jax.engine import Game
from olo_jax.errors import InputError, within


class Axis(NamedTuple):
    path: str
    values: list[Any]
    static: bool  # Each value needs a program of its own.

    def coordinate(self) -> np.ndarray:
        """Numbers and booleans as they are, and anything else, such as a vector, as text."""
        if all(isinstance(value, int | float) for value in self.values):
            return np.array(self.values)
        return np.array([str(describe(value)) for value in self.values])

    def stacked(self) -> np.ndarray:
        return np.stack(np.broadcast_arrays(*self.values)).astype(np.float64)


def as_list(values: Any) -> list[Any]:
    if (
        isinstance(values, str | Mapping)
        or not isinstance(values, Iterable)
        or getattr(values, "ndim", 1) == 0
    ):
        raise InputError(f"an axis is a list of values, got {values!r}.")
    listed = values.tolist() if hasattr(values, "tolist") else list(values)
    if not listed:
        raise InputError("the axis is empty. Give it at least one value.")
    return listed


def read_axes(game: Game, given: Mapping[str, Any]) -> list[Axis]:
    """Checks every value as the component's constructor would."""
    if not isinstance(given, Mapping):
        raise InputError(f"axes must map paths to lists of values, got {given!r}.")
    axes: dict[str, Axis] = {}
    for spelled, values in given.items():
        path, key = resolve(game, spelled)
        with within(path):
            if path in axes:
                raise InputError("it is swept twice.")
            field = field_at(game, path)
            axis = Axis(path, [fields.parse(field, value) for value in as_list(values)], key.static)
            axes[path] = _checked(axis)
    _check_combinations(game, [axis for axis in axes.values() if not axis.static])
    return list(axes.values())


def _checked(axis: Axis) -> Axis:
    if not axis.static:
        try:
            values = [fields.as_floats(value) for value in axis.values]
        except TypeError:
            raise InputError(f"the values must be finite numbers, got {axis.values}.") from None
        if len({value.shape for value in values} - {()}) > 1:
            raise InputError("the vectors on an axis must all have the same length.")
        axis = axis._replace(values=[value if value.ndim else float(value) for value in values])
    check_distinct(axis.coordinate())
    return axis


def check_distinct(values: np.ndarray) -> None:
    distinct, counts = np.unique(values, return_counts=True)
    if counts.max() > 1:
        raise InputError(f"{distinct[counts.argmax()]} is listed more than once.")


def _check_combinations(game: Game, axes: list[Axis]) -> None:
    """Runs a component's own checks, such as a box's `low <= high`, on all its swept values."""
    by_owner: dict[str, dict[str, list[Any]]] = {}
    for axis in axes:
        owner, _, name = axis.path.rpartition(".")
        by_owner.setdefault(owner, {})[name] = axis.values
    for owner, swept in by_owner.items():
        component = value_at(game, owner)
        if isinstance(component, Component) and type(component).setup is not Component.setup:
            with within(owner):
                for values in itertools.product(*swept.values()):
                    component.replace(**dict(zip(swept, values, strict=True)))
