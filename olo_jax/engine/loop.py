"""One run, from its first round to its last. Every layout batches this same function."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from olo_jax.core import Problem, Total
from olo_jax.core.adversary import seed_keys
from olo_jax.core.tracing import drop, inputs_read, restore
from olo_jax.engine import native
from olo_jax.engine.game import Game, quadratic_shape
from olo_jax.engine.recorders import Recorder

Run = TypeVar("Run")
Report = TypeVar("Report")


@dataclasses.dataclass(frozen=True)
class Pace:
    """How the loop is cut up. No result depends on it, beyond rounding."""

    block: int  # The rounds that are drawn at once.
    native: bool  # Whether a block's rounds are compiled as one function.
    unroll: int = 0  # If positive, whole blocks run in a scan of fixed length, unrolled this much.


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
    """Plays `game` up to the last of `checkpoints`, in memory that does not grow with the rounds."""
    game = game.evolve(stream=game.stream.for_seed(seed)).bind(problem)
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
        state, memory, seen, grad, cost = game.play_round(run.state, run.memory, restore(drawn))
        tally = run.tally
        if tally is not None:
            tally = jax.tree.map(lambda term, total: total.add(term), cost.quadratic(), tally)
        notes = tuple(
            recorder.update(own, game, state, seen, grad)
            for recorder, own in zip(recorders, run.notes, strict=True)
        )
        return _Run(run.loss.add(seen.loss), tally, state, memory, notes)

    def draw_round(t: Array) -> Any:
        return game.stream.drawn(seed, jnp.minimum(t, checkpoints[-1] - 1))

    # Only what a round reads is kept in a block: most learners never look at the context.
    example = jax.eval_shape(draw_round, checkpoints[0])
    read = inputs_read(lambda drawn: one_round(opening, drawn), example)

    def draw(first: Array) -> Any:
        rounds = first + jnp.arange(pace.block, dtype=jnp.int32)
        return jax.vmap(lambda t: drop(draw_round(t), read))(rounds)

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

    return scan_to_checkpoints(one_round, opening, draw, report, checkpoints, pace)


def scan_to_checkpoints(
    step: Callable[[Run, Any], Run],
    run: Run,
    draw: Callable[[Array], Any],
    report: Callable[[Run, Array], Report],
    checkpoints: Array,
    pace: Pace,
) -> Report:
    """Folds `step` over blocks of draws, and stacks a report at each checkpoint.

    Each block is drawn once, wherever the checkpoints fall in it.
    """

    def some_rounds(run: Run, block: Any, first: Array, stop: Array) -> Run:
        def drawn(index: Array) -> Any:
            return jax.tree.map(
                lambda x: lax.dynamic_index_in_dim(x, index, 0, False, allow_negative_indices=False), block
            )

        def part() -> Run:
            return lax.fori_loop(first, stop, lambda index, run: step(run, drawn(index)), run)

        def whole() -> Run:
            return lax.scan(lambda r, x: (step(r, x), None), run, block, pace.block, unroll=pace.unroll)[0]

        return lax.cond(stop - first == pace.block, whole, part) if pace.unroll else part()

    def to_checkpoint(carry: tuple[Array, Any, Run], checkpoint: Array) -> tuple[Any, Report]:
        def within_block(carry: tuple[Array, Any, Run]) -> tuple[Array, Any, Run]:
            t, block, run = carry
            first = t % pace.block
            block = lax.cond(first == 0, lambda: draw(t), lambda: block)
            count = jnp.minimum(pace.block - first, checkpoint - t)
            rounds = functools.partial(some_rounds, run, block, first, first + count)
            return t + count, block, native.run_as_one_function(rounds) if pace.native else rounds()

        carry = lax.while_loop(lambda carry: carry[0] < checkpoint, within_block, carry)
        return carry, report(carry[2], checkpoint)

    t = jnp.zeros((), jnp.int32)
    no_block = jax.tree.map(jnp.zeros_like, jax.eval_shape(draw, t))
    return lax.scan(to_checkpoint, (t, no_block, run), checkpoints)[1]
