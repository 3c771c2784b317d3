"""A learner: pure functions of a state, written for one run."""

import abc
from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

import jax.numpy as jnp
from jax import Array

from olo_jax.core import fields
from olo_jax.core.component import Component
from olo_jax.core.numerics import Scalar
from olo_jax.core.text import Text

State = TypeVar("State")


class Round(NamedTuple):
    """What a round reveals beyond the gradient. The compiler drops the parts nobody reads."""

    context: Any = None
    action: Any = None
    cost: Any = None  # A function of the action.
    loss: Any = None  # Its value there.


class ComparatorPath(NamedTuple):
    """What a bound may know of a comparator that moves: u_1, ..., u_n."""

    length: Scalar  # sum |u_t - u_(t-1)|
    switches: Scalar  # The rounds in which it moved.
    inside: Array | bool  # Every point lay in the learner's domain.


class Guarantee(Component):
    """A bound on the regret against one comparator, and the assumptions behind it.

    `checks` maps what to tell the user if an assumption failed to whether it held on this run.
    The game checks that the costs are convex, which every bound assumes.
    """

    bound: Scalar
    checks: Mapping[str, Array | bool]
    # The bound holds on average over the learner's own randomness, not on every run.
    expected: bool = fields.flag(False)

    def objection(self, convex: bool) -> Text:
        """The first assumption that failed. Its code is 0, and its text empty, if none did."""
        checks = {
            "the costs are not known to be convex": convex,
            **self.checks,
            "the bound is not finite": jnp.isfinite(self.bound),
        }
        failed = jnp.int8(0)
        for number, held in reversed(list(enumerate(checks.values(), 1))):
            failed = jnp.where(held, failed, jnp.int8(number))
        return Text(failed, ("", *checks))


class Learner(Component, Generic[State], family="learner"):
    """A subclass needs `init`, `predict` and `update`.

    Its `domain`, if it has one, gives its first point and the default comparator set.
    """

    # On a supervised stream, a learner of points is charged for the prediction <w, x> and gets
    # the gradient in w. A learner of predictions gets the slope of the loss at its prediction.
    plays: ClassVar[Literal["points", "predictions"]] = "points"
    # What `update` reads of the round, beyond the gradient: fields of `Round`.
    needs: ClassVar[tuple[str, ...]] = ()
    # With no domain or on a box, each coordinate moves by itself, and a point may have any shape.
    coordinatewise: ClassVar[bool] = False

    _: KW_ONLY
    start: Any = fields.vector(None)

    @abc.abstractmethod
    def init(self, start: Array, key: Array | None = None) -> State:
        """The state before round 1. `start` lies in the domain; `key` is the learner's own."""

    @abc.abstractmethod
    def predict(self, state: State, context: Any = None) -> Array:
        """The point or the prediction to play."""

    def sample(self, state: State, strategy: Array) -> Array:
        """The action that is charged. A learner that randomises draws it here, from the strategy
        that it predicted. An adversary sees the strategy, and not the draw."""
        return strategy

    @abc.abstractmethod
    def update(self, state: State, grad: Array, seen: Round = Round()) -> State:
        """The next state. It has the shapes and dtypes of the last."""

    def guarantee(self, state: State, comparator: Array) -> Guarantee | None:
        """The bound on the regret so far against `comparator`, or None if there is none."""
        return None

    def dynamic_guarantee(self, state: State, path: ComparatorPath) -> Guarantee | None:
        """The bound on the regret so far against any such path, or None if there is none."""
        return None
