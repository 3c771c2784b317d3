"""One run, from its first round to its last. Every layout batches this same function."""

import functools
from typing import Any, NamedTuple

import jax
from jax import Array

from olo_jax.core import Problem, Total
from olo_jax.core.adversary import seed_keys
from olo_jax.core.tracing import drop, inputs_read
from olo_jax.engine.game import Game, quadratic_shape
from olo_jax.engine.pace import Pace
from olo_jax.engine.recorder import Recorder


class Trace(NamedTuple):
    """What a run reports at each checkpoint."""

    loss: Total
    tally: Any  # The sum of the costs, as a Quadratic of Totals, if `keeps_tally`.
    evidence: Any  # The part of the learner's state that its guarantee reads.
    records: dict[str, Array]


class _Run(NamedTuple):
    loss: Total
    tally: Any
    state: Any
    memory: Any
    notes: tuple[Any, ...]


def keeps_tally(game: Game, problem: Problem) -> bool:
    """Whether the comparator comes from a sum kept in the loop, not from replaying the stream.

    An adversary cannot be replayed. Linear costs could be, but their sum is exact as it is.
    """
    form = quadratic_shape(problem.cost)
    linear = form is not None and form.curvature is None
    return game.comparator_set is not None and (game.stream.adaptive or linear)


def play(
    game: Game,
    seed: Array,
    checkpoints: Array,
    problem: Problem,
    recorders: tuple[Recorder, ...],
    pace: Pace,
) -> Trace:
    """Plays `game` up to the last checkpoint, in memory that does not grow with the rounds."""
    game = game.evolve(stream=game.stream.for_seed(seed)).bind(problem)
    recorders = tuple(recorder.bind(problem).for_seed(seed) for recorder in recorders)
    start = game.start()

    state = game.learner.init(start, seed_keys(seed)[2])
    form = quadratic_shape(problem.cost) if keeps_tally(game, problem) else None
    opening = _Run(
        Total.zero(start.dtype),
        jax.tree.map(Total.zeros_like, form),
        state,
        game.stream.init(),
        tuple(recorder.init(game, state) for recorder in recorders),
    )

    def one_round(run: _Run, drawn: Any) -> _Run:
        state, memory, seen, grad, cost = game.play_round(run.state, run.memory, drawn)
        tally = run.tally
        if tally is not None:
            tally = jax.tree.map(lambda term, total: total.add(term), cost.quadratic(), tally)
        notes = tuple(
            recorder.update(own, game, state, seen._replace(cost=cost), grad)
            for recorder, own in zip(recorders, run.notes, strict=True)
        )
        return _Run(run.loss.add(seen.loss), tally, state, memory, notes)

    def report(run: _Run, checkpoint: Array) -> Trace:
        # A bound needs the comparator, which is known only afterwards. So keep what it will read.
        evidence = None
        if game.comparator_set is not None:
            needed = inputs_read(lambda state: game.learner.guarantee(state, start), run.state)
            evidence = drop(run.state, needed)
        records: dict[str, Array] = {}
        for recorder, own in zip(recorders, run.notes, strict=True):
            records |= recorder.read(own, game, run.state, checkpoint)
        return Trace(run.loss, run.tally, evidence, records)

    draw = functools.partial(game.stream.drawn, seed)
    return pace.scan(one_round, opening, draw, report, checkpoints)
