"""Online learners as optax optimizers: `to_optax` for any of them, and ready factories."""

from olo_jax.optimizers.bridge import to_optax
from olo_jax.optimizers.centred import (
    burkholder_diagonal,
    burkholder_experts,
    burkholder_matrix,
    burkholder_norm_adaptive,
    burkholder_quadratic,
    burkholder_zigzag,
    kt,
)
from olo_jax.optimizers.stepped import adagrad_norm, amsgrad, exponentiated_gradient, ogd, ons

__all__ = [
    "adagrad_norm",
    "amsgrad",
    "burkholder_diagonal",
    "burkholder_experts",
    "burkholder_matrix",
    "burkholder_norm_adaptive",
    "burkholder_quadratic",
    "burkholder_zigzag",
    "exponentiated_gradient",
    "kt",
    "ogd",
    "ons",
    "to_optax",
]
