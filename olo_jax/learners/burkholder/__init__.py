"""Learners that follow from a potential or a relaxation, and the doubling trick."""

from olo_jax.learners.burkholder.learner import Burkholder

__all__ = ["Burkholder"]
