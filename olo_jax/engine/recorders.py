"""What a sweep can record at its checkpoints, beyond the loss."""

import abc
from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array

from olo_jax.core import Component, Round
from olo_jax.engine.game import Game


class Recorder(Component, family="recorder"):
    """Watches one run from inside the loop. Each array that it reads becomes a variable."""

    # The names of the dimensions of each variable that is not a single number.
    dims: ClassVar[dict[str, tuple[str, ...]]] = {}

    @abc.abstractmethod
    def init(self, game: Game, state: Any) -> Any:
        """What the recorder remembers before round 1."""

    @abc.abstractmethod
    def update(self, notes: Any, game: Game, state: Any, seen: Round, grad: Array) -> Any:
        """Its notes after a round that left the learner in `state`."""

    @abc.abstractmethod
    def read(self, notes: Any, game: Game, state: Any, rounds: Array) -> dict[str, Array]:
        """The variables at a checkpoint, after `rounds` rounds."""


class Iterates(Recorder, kind="iterates"):
    """`iterate`: the point, or the prediction, that was played in the checkpoint's round."""

    dims: ClassVar = {"iterate": ("coordinate",)}

    def init(self, game: Game, state: Any) -> Array:
        return jnp.zeros(game.stream.dim if game.learner.plays == "points" else 1)

    def update(self, notes: Array, game: Game, state: Any, seen: Round, grad: Array) -> Array:
        return jnp.atleast_1d(seen.action)

    def read(self, notes: Array, game: Game, state: Any, rounds: Array) -> dict[str, Array]:
        return {"iterate": notes}
