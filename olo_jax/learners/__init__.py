"""Online learners, an algorithm to a file."""

from olo_jax.core import Guarantee, Learner, Round
from olo_jax.learners.adadelta import Adadelta
from olo_jax.learners.adagrad import AdaGrad
from olo_jax.learners.adam import Adam
from olo_jax.learners.amsgrad import AMSGrad
from olo_jax.learners.ftal import FTAL
from olo_jax.learners.ftl import FTL
from olo_jax.learners.hedge import Hedge
from olo_jax.learners.momentum import Momentum
from olo_jax.learners.ogd import OGD
from olo_jax.learners.ons import ONS
from olo_jax.learners.rmsprop import RMSprop
from olo_jax.learners.widrow_hoff import WidrowHoff

# isort: split
from olo_jax.learners.burkholder import *  # noqa: F403
from olo_jax.learners.from_optax import *  # noqa: F403
from olo_jax.learners.kt import *  # noqa: F403

__all__ = [
    "FTAL",
    "FTL",
    "OGD",
    "ONS",
    "AMSGrad",
    "AdaGrad",
    "Adadelta",
    "Adam",
    "Guarantee",
    "Hedge",
    "Learner",
    "Momentum",
    "RMSprop",
    "Round",
    "WidrowHoff",
]
