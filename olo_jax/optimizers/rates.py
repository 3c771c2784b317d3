"""The `learning_rate` of a factory."""

from typing import TypeAlias

import optax

from olo_jax import schedules
from olo_jax.core import Schedule, fields
from olo_jax.errors import within

Rate: TypeAlias = optax.ScalarOrSchedule


def as_schedule(learning_rate: Rate) -> Schedule:
    """Reads it as a learner reads its `step_size`, but complains under the caller's name for it."""
    with within("learning_rate"):
        return fields.key_of(schedules.step_size()).parse(learning_rate)
