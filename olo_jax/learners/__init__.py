"""Online learners, an algorithm to a file."""

from olo_jax.core import Guarantee, Learner, Round
from olo_jax.learners.hedge import Hedge
from olo_jax.learners.ogd import OGD

__all__ = ["OGD", "Guarantee", "Hedge", "Learner", "Round"]
