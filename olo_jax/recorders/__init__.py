"""What a sweep can record at its checkpoints, beyond the loss."""

from olo_jax.engine import Recorder
from olo_jax.recorders.iterates import Iterates

# isort: split
from olo_jax.recorders.certificate import *  # noqa: F403

__all__ = ["Iterates", "Recorder"]
