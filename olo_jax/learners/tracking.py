"""The dynamic regret of projected gradient descent, which several learners inherit."""

from jax import Array

from olo_jax.core import ComparatorPath, Domain, Guarantee, Scalar
from olo_jax.learners.steps import Steps


def cost_of_reach(diameter: Scalar, step_size: Scalar, path_length: Scalar) -> Scalar:
    """`(D^2 + 2 D P) / (2 eta)`: what steps of at least eta pay to follow a path of length P."""
    return diameter * (diameter / 2 + path_length) / step_size


def descent_guarantee(
    domain: Domain, dim: int, steps: Steps, paid: Array, path: ComparatorPath
) -> Guarantee:
    """`R <= (D^2 + 2 D P) / (2 eta_n) + paid / 2`, for steps that never grow."""
    checks = steps.checks() | {
        "the domain is unbounded": domain.bounded,
        "the comparator is outside the domain": path.inside,
    }
    reach = cost_of_reach(domain.diameter(dim), steps.smallest, path.length)
    return Guarantee(reach + paid / 2, checks)
