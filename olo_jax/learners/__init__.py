"""Online learners, an algorithm to a file."""

from olo_jax.core import Guarantee, Learner, Round
from olo_jax.learners.hedge import Hedge
from olo_jax.learners.ogd import OGD

# isort: split
from olo_jax.learners.burkholder import *  # noqa: F403
from olo_jax.learners.from_optax import *  # noqa: F403
from olo_jax.learners.kt import *  # noqa: F403

__all__ = ["OGD", "Guarantee", "Hedge", "Learner", "Round"]
