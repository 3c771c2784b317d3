"""A relaxation: an upper estimate of the regret that the rest of a game can still bring."""

import abc
from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, Self

import jax
from jax import Array

from olo_jax.core import fields
from olo_jax.core.component import Component, Problem
from olo_jax.core.domain import Domain
from olo_jax.core.numerics import Scalar
from olo_jax.errors import InputError


class Relaxation(Component, family="relaxation"):
    """A subclass needs `__call__`, `domain` and `moves`.

    With S the sum of the gradients so far, and w the `strategy`, it must meet two conditions:

        Rel(S, 0) >= -min <u, S>                          over u in the domain
        <w, g> + Rel(S + g, left - 1) <= Rel(S, left)     for every g among the moves

    Then the regret after n rounds is at most `Rel(0, n)`.
    """

    _: KW_ONLY
    horizon: int | None = fields.count(None)

    if TYPE_CHECKING:

        @property
        def domain(self) -> Domain:
            """The comparators."""

        @property
        def moves(self) -> Domain:
            """The gradients that the adversary may choose."""

    @abc.abstractmethod
    def __call__(self, total: Array, left: Scalar) -> Array:
        """Rel, when the gradients sum to `total` and `left` rounds remain."""

    def strategy(self, total: Array, left: Scalar) -> Array:
        """The point to play. By default it cancels the first-order change of Rel."""
        return -jax.grad(self)(total, left)

    def bind(self, problem: Problem) -> Self:
        return super().bind(problem).evolve(horizon=self.horizon or problem.rounds)

    @property
    def rounds(self) -> int:
        return known_horizon(self, self.horizon)


def known_horizon(owner: Component, horizon: int | None) -> int:
    if horizon is None:
        raise InputError(
            f"{type(owner).__name__} needs the number of rounds. Outside a game, give it `horizon`."
        )
    return horizon
