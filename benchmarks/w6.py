"""W6: W1 at the dimensions 2, 4, ..., 1024, with 256 runs each. Compilation is included."""

import dataclasses
import itertools

from benchmarks.ball import Sweep
from benchmarks.timing import Workload

DIMS = [2**k for k in range(1, 11)]
W6 = Sweep(seeds=4, rounds=9600)


def afresh(contestant):
    """Each call plays one round more than the last, so that it must compile again."""
    horizons = itertools.count(W6.rounds)
    return lambda: contestant(dataclasses.replace(W6, rounds=next(horizons)))


def workloads():
    contestants = {
        "olo": afresh(lambda sweep: sweep.ours({"stream.dim": DIMS})),
        "plain JAX": afresh(
            lambda sweep: [dataclasses.replace(sweep, dim=d).plain() for d in DIMS]
        ),
    }
    yield Workload("W6, compilation included", len(DIMS) * W6.steps, contestants, most_repeats=2)
