"""A learner against a stream, and one round between them."""

import functools
from typing import Any, NoReturn, Self

import jax
import jax.numpy as jnp
from jax import Array

from olo_jax.core import (
    Adversary,
    Component,
    Cost,
    Domain,
    Learner,
    Problem,
    Quadratic,
    Round,
    fields,
)
from olo_jax.core.adversary import seed_keys
from olo_jax.costs import LinearModel
from olo_jax.domains import Point, Unconstrained
from olo_jax.errors import InputError
from olo_jax.regret import NoComparator


def _no_comparator(value: Any) -> NoComparator:
    fields.require(isinstance(value, NoComparator) or (isinstance(value, str) and value == "none"))
    return NoComparator()


def _not_a_learner(value: Any) -> NoReturn:
    fields.require(hasattr(value, "init") and hasattr(value, "update"))
    raise InputError(
        "learner must be a learner. Wrap an optax optimizer in learners.Optax(optimizer), or name "
        'it so that its numbers can be swept: learners.Optax("adam", {"learning_rate": 1e-3}).'
    )


class Game(Component):
    """`Game(learner, stream, comparator=None)`.

    Regret is against the best fixed point of `comparator`: a domain, `domains.Point(at)`, or by
    default the learner's own domain. With "none", or by default if the costs are not convex,
    only the loss is reported.
    """

    learner: Learner = fields.part(Learner, convert=_not_a_learner)
    stream: Adversary = fields.part(Adversary)
    comparator: Any = fields.part(Domain, None, _no_comparator)

    @property
    def domain(self) -> Domain:
        return getattr(self.learner, "domain", Unconstrained())

    @property
    def comparator_set(self) -> Domain | None:
        if isinstance(self.comparator, NoComparator):
            return None
        if self.comparator is None:
            return self.domain if self.stream.convex else None
        return self.comparator

    def bind(self, problem: Problem) -> Self:
        game = super().bind(problem)
        game.stream.admit(game.domain)
        cost = problem.cost
        if game.learner.plays == "predictions" and not (
            isinstance(cost, LinearModel) and cost.loss.label.shape == () and cost.l2 is None
        ):
            raise InputError(
                f"{type(game.learner).__name__} plays predictions, so it needs a supervised stream "
                "with one example and one score in each round, and no l2 term."
            )
        if game.comparator_set is not None:
            game._check_comparator(game.comparator_set, cost)
        return game

    def _check_comparator(self, comparators: Domain, cost: Cost) -> None:
        self.stream.admit(comparators)
        form = quadratic_shape(cost)
        others = 'a point, or "none" to report the loss alone'
        if self.stream.adaptive and form is None:
            raise InputError(
                "regret against an adversary that sees the action needs linear or quadratic costs. "
                'Set the comparator to "none" to report the loss alone.'
            )
        if not cost.convex and not isinstance(comparators, Point):
            raise InputError(
                "the costs are not known to be convex, so their best point cannot be certified. "
                f"Name a comparator: {others}."
            )
        if not comparators.bounded and form is not None and form.curvature is None:
            raise InputError(
                "linear costs have no best point on an unbounded set. Give the learner a bounded "
                f"domain, or name a comparator: a bounded domain such as a ball, {others}."
            )

    def start(self) -> Array:
        """The learner's first point."""
        origin = self.stream.origin()
        given = self.learner.start
        return self.domain.project(origin if given is None else jnp.full_like(origin, given))

    def play_round(
        self, state: Any, memory: Any, drawn: Any
    ) -> tuple[Any, Any, Round, Array, Cost]:
        """Returns the learner's new state, the adversary's, the round, its gradient, and its cost
        as a function of a point."""
        context = self.stream.pose(memory, drawn)
        strategy = self.learner.predict(state, context)
        memory, cost = self.stream.respond(memory, drawn, strategy)
        action = self.learner.sample(state, strategy)
        charged = cost.loss if self.learner.plays == "predictions" else cost  # type: ignore[attr-defined]
        loss, grad = charged.value_and_grad(action)
        seen = Round(context, action, charged, loss)
        return self.learner.update(state, grad, seen), memory, seen, grad, cost


def problem_of(stream: Adversary, rounds: int) -> Problem:
    context, cost = _example_round.eval_shape(stream)
    return Problem(stream.dim, rounds, context, cost, stream.adaptive)


def quadratic_shape(cost: Cost) -> Quadratic | None:
    """The shapes of a cost's quadratic form, if it has one."""
    return _quadratic.eval_shape(cost)


def state_shape(game: Game, rounds: int) -> Any:
    """The shapes of the learner's state."""
    return _first_state.eval_shape(game, rounds)


# These are only ever traced, and `jit` remembers traces.
_quadratic = jax.jit(lambda cost: cost.quadratic())


@jax.jit
def _example_round(stream: Adversary) -> tuple[Any, Cost]:
    stream = stream.for_seed(0)
    drawn = stream.drawn(0, jnp.zeros((), jnp.int32))
    memory = stream.init()
    return stream.pose(memory, drawn), stream.respond(memory, drawn, stream.origin())[1]


@functools.partial(jax.jit, static_argnums=1)
def _first_state(game: Game, rounds: int) -> Any:
    game = game.evolve(stream=game.stream.for_seed(0)).bind(problem_of(game.stream, rounds))
    return game.learner.init(game.start(), seed_keys(0)[2])
