"""The moving averages behind Adam and AMSGrad."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from olo_jax.core import Scalar
from olo_jax.learners.diagonal import blend


class Moments(NamedTuple):
    first: Array  # m
    second: Array  # v
    # The same averages of 1, which are 1 - b1^t and 1 - b2^t. Powers would cost more, and would
    # have no derivative at b = 0.
    first_weight: Array
    second_weight: Array

    @classmethod
    def zeros_like(cls, point: Array) -> "Moments":
        return cls(*(jnp.zeros(shape, point.dtype) for shape in (point.shape, point.shape, (), ())))

    def add(self, grad: Array, b1: Scalar, b2: Scalar) -> "Moments":
        return Moments(
            blend(self.first, grad, b1),
            blend(self.second, grad**2, b2),
            blend(self.first_weight, 1.0, b1),
            blend(self.second_weight, 1.0, b2),
        )
