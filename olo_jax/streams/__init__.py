"""Where costs come from: generators, arrays in memory, files and your own functions."""

from typing import TYPE_CHECKING

from olo_jax.lazy import lazy_attributes
from olo_jax.streams.adversaries import (
    FlipFlop,
    Greedy,
    Orthogonal,
    RandomSigns,
    ReddiPeriodic,
    ReddiStochastic,
)
from olo_jax.streams.changing import Drifting, Switching, SwitchingExperts
from olo_jax.streams.custom import Custom, CustomData
from olo_jax.streams.examples import Examples
from olo_jax.streams.low_rank import LowRank
from olo_jax.streams.replay import LinearCosts, Relatives
from olo_jax.streams.synthetic import Classification, Experts, Linear, Quadratic, Regression

if TYPE_CHECKING:
    from olo_jax.readers import Dataset, Gradients, Portfolio, Ratings, Table

__all__ = [
    "Classification",
    "Custom",
    "CustomData",
    "Dataset",
    "Drifting",
    "Examples",
    "Experts",
    "FlipFlop",
    "Gradients",
    "Greedy",
    "Linear",
    "LinearCosts",
    "LowRank",
    "Orthogonal",
    "Portfolio",
    "Quadratic",
    "RandomSigns",
    "Ratings",
    "ReddiPeriodic",
    "ReddiStochastic",
    "Regression",
    "Relatives",
    "Switching",
    "SwitchingExperts",
    "Table",
]

# The streams that read files need pandas and scikit-learn, which are slow to import.
__getattr__ = lazy_attributes(
    __name__,
    dict.fromkeys(["Dataset", "Gradients", "Portfolio", "Ratings", "Table"], "olo_jax.readers"),
)


def __dir__() -> list[str]:
    return __all__
