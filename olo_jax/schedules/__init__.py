"""Step sizes as functions of the rounds completed. Each is also an optax schedule."""

from olo_jax.core import Schedule
from olo_jax.schedules.basic import Constant, Function, Power, step_size

# isort: split
from olo_jax.schedules.theory import *  # noqa: F403

__all__ = ["Constant", "Function", "Power", "Schedule", "step_size"]
