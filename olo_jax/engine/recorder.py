"""The protocol of what a sweep records at its checkpoints."""

import abc
from typing import Any, ClassVar, Self

from jax import Array

from olo_jax.core import Component, Round
from olo_jax.engine.game import Game


class Recorder(Component, family="recorder"):
    """Watches one run from inside the loop. Each array that it reads becomes a variable."""

    # The names of the dimensions of each variable that is not a single number.
    dims: ClassVar[dict[str, tuple[str, ...]]] = {}

    def admit(self, game: Game) -> None:
        """Raises `InputError`, after `bind` and before any work, if it cannot watch `game`."""

    def for_seed(self, seed: Array) -> Self:
        """The recorder of one run, after `bind`. Override it to draw something for each seed."""
        return self

    @abc.abstractmethod
    def init(self, game: Game, state: Any) -> Any:
        """What the recorder remembers before round 1."""

    @abc.abstractmethod
    def update(self, notes: Any, game: Game, state: Any, seen: Round, grad: Array) -> Any:
        """Its notes after a round that left the learner in `state`.

        `seen.cost` is a function of a point, even if the learner plays predictions.
        """

    @abc.abstractmethod
    def read(self, notes: Any, game: Game, state: Any, rounds: Array) -> dict[str, Any]:
        """The variables at a checkpoint, after `rounds` rounds: arrays, or `Text`."""
