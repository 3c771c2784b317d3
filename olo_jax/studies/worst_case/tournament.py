"""The search itself: many starts are improved in stages, and each stage keeps the best few."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple, Self

import numpy as np

from olo_jax.engine.program import call_compiled
from olo_jax.studies.worst_case.arena import Arena, Script, perform
from olo_jax.studies.worst_case.ascent import ascend
from olo_jax.studies.worst_case.edits import Editor
from olo_jax.studies.worst_case.options import Search

# For each stage: the share of the starts that are left, and whether they keep their periods.
_STAGES = ((1, True), (1 / 4, True), (1 / 16, True), (1 / 64, False))
# Smaller gains would lead to the very brink of a jump, where rounding decides the regret.
_LEAST_GAIN = 1e-6


class Pool(NamedTuple):
    sequences: np.ndarray
    scores: np.ndarray
    periods: np.ndarray

    def take(self, indices: np.ndarray) -> Self:
        return type(self)(*(array[indices] for array in self))

    def best(self, count: int) -> Self:
        return self.take(np.argsort(-self.scores, kind="stable")[:count])

    def copies(self, count: int) -> Self:
        return self.take(np.arange(count) % len(self.scores))

    def improved_by(self, copies: Self) -> Self:
        """Each member gives way to the best of its changed `copies`, if that is better."""
        size = len(self.scores)
        pool = type(self)(*map(np.array, self))
        for child, score in enumerate(copies.scores):
            if score - _LEAST_GAIN * abs(score) > pool.scores[child % size]:
                for own, new in zip(pool, copies, strict=True):
                    own[child % size] = new[child]
        return pool


class Found(NamedTuple):
    sequence: np.ndarray
    score: float
    ascended: bool  # False if the learner cannot be differentiated.


def tournament(arena: Arena, search: Search, advance: Callable[[int], None]) -> Found:
    """Every batch has `starts` sequences, so each of the two programs is compiled once.

    `advance` is told of every batch of games that has been played.
    """
    random, lipschitz = np.random.default_rng(search.seed), float(arena.lipschitz)
    radius = float(arena.comparators.diameter(search.dim)) / 2 or 1.0
    editor = Editor(random, arena.rounds, search.dim, search.longest_period, lipschitz, radius)

    def performed(drafts: Iterable[tuple[Script, int]]) -> Pool:
        scripts, periods = zip(*drafts, strict=True)
        batch = Script(*map(np.stack, zip(*scripts, strict=True)))
        sequences, scores = call_compiled(perform, (), arena, batch)
        return Pool(sequences, scores, np.array(periods))

    def climbed(starts: Pool, steps: int) -> Pool:
        rates = lipschitz * 10 ** random.uniform(-2, 0, search.starts)
        arguments = (arena, starts.sequences, starts.periods, rates, np.int32(steps))
        sequences, scores = call_compiled(ascend, (), *arguments)
        return Pool(sequences, scores, starts.periods)

    pool, smooth = performed(map(editor.opening, range(search.starts))), True
    for stage, (share, periodic) in enumerate(_STAGES):
        pool = pool.best(math.ceil(share * search.starts))
        if not periodic:
            pool = pool._replace(periods=np.full_like(pool.periods, arena.rounds))
        for _ in range(_part(search.tries, stage)):
            parents = pool.copies(search.starts)
            pool = pool.improved_by(performed(map(editor.edit, parents.sequences, parents.periods)))
            advance(1)
        if np.isneginf(pool.scores).all():
            break  # There is nothing to climb from.
        if (steps := _part(search.steps, stage)) and smooth:
            try:
                pool = pool.improved_by(climbed(pool.copies(search.starts), steps))
            except (ValueError, NotImplementedError):
                smooth = False  # It has been played, so only its derivative can be what failed.
        advance(steps)
    [sequence], [score], _ = pool.best(1)
    return Found(sequence, float(score), smooth)


def _part(total: int, stage: int) -> int:
    return len(range(stage, total, len(_STAGES)))
