"""Points are flat vectors. This finds the shape of those that stand for matrices."""

from jax import Array

from olo_jax.core.component import Problem
from olo_jax.errors import InputError

_NO_SHAPE = "rows is missing. Points are flat, so say how many rows the matrix has."


def rows_in(problem: Problem, given: int | None) -> int:
    """The rows of a game's matrix: `given`, or else read off a round's features."""
    if given is not None:
        if problem.dim % given:
            raise InputError(f"rows must divide the dimension, {problem.dim}, got {given}.")
        return given
    shape: tuple[int, ...] = getattr(problem.context, "shape", ())
    if shape and shape[-1] < problem.dim:
        # One matrix of features, or a vector of them with a column of weights for each class.
        is_matrix = len(shape) == 2 and problem.cost.features.ndim == 1
        return shape[0] if is_matrix else shape[-1]
    if len(shape) == 2 and shape[0] == 1:
        return 1
    raise InputError(_NO_SHAPE)


def as_matrix(point: Array, rows: int | None) -> Array:
    if rows is None:
        raise InputError(_NO_SHAPE)
    return point.reshape(rows, -1)
