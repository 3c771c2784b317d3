"""The loop that plays every game, and the layouts that batch it. It knows no concrete learner."""

from olo_jax.engine.game import Game
from olo_jax.engine.recorder import Recorder

__all__ = ["Game", "Recorder"]
