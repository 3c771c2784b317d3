"""Step sizes as functions of the rounds completed. Each is also an optax schedule."""

from typing import TYPE_CHECKING

from olo_jax.lazy import lazy_attributes
from olo_jax.schedules.basic import Constant, Function, Power, step_size
from olo_jax.schedules.decays import (
    WSD,
    Cosine,
    Exponential,
    Linear,
    OneCycle,
    Polynomial,
    Step,
    Tabulated,
)
from olo_jax.schedules.planning import last_iterate_bound, predicted_loss, suggested_rate, tabulate
from olo_jax.schedules.theory import Convex, StronglyConvex

if TYPE_CHECKING:
    from olo_jax.readers.norms import refine
    from olo_jax.studies import Refined

__all__ = [
    "WSD",
    "Constant",
    "Convex",
    "Cosine",
    "Exponential",
    "Function",
    "Linear",
    "OneCycle",
    "Polynomial",
    "Power",
    "Refined",
    "Step",
    "StronglyConvex",
    "Tabulated",
    "last_iterate_bound",
    "predicted_loss",
    "refine",
    "step_size",
    "suggested_rate",
    "tabulate",
]

# They can read a file, which needs pandas.
__getattr__ = lazy_attributes(
    __name__, {"refine": "olo_jax.readers.norms", "Refined": "olo_jax.studies"}
)


def __dir__() -> list[str]:
    return __all__
