"""A step size as a function of the rounds completed."""

import abc
from typing import ClassVar

from jax import Array
from jax.typing import ArrayLike

from olo_jax.core.component import Component


class Schedule(Component, family="schedule"):
    """Counts from 0, as optax does, so every schedule is also an optax schedule."""

    shorthand: ClassVar[str | None] = "scale"

    @abc.abstractmethod
    def __call__(self, count: ArrayLike) -> Array: ...
