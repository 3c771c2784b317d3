"""What every part of a game is built from. Subclass these to write your own."""

from olo_jax.core import fields, numerics
from olo_jax.core.adversary import Adversary, Stream
from olo_jax.core.component import Component, Problem
from olo_jax.core.cost import Cost, Quadratic
from olo_jax.core.domain import Domain
from olo_jax.core.learner import Guarantee, Learner, Round
from olo_jax.core.numerics import Scalar, Total
from olo_jax.core.schedule import Schedule

__all__ = [
    "Adversary",
    "Component",
    "Cost",
    "Domain",
    "Guarantee",
    "Learner",
    "Problem",
    "Quadratic",
    "Round",
    "Scalar",
    "Schedule",
    "Stream",
    "Total",
    "fields",
    "numerics",
]
