"""W5: one run of W1's learner on a supplied stream. d = 8, a million rounds."""

import functools

import numpy as np

import olo_jax as olo
from benchmarks import w1
from benchmarks.peers import with_numba
from benchmarks.timing import Workload

DIM, ROUNDS = 8, 10**6


def workloads():
    table, scales = w1.gradients(ROUNDS, DIM), np.ones(1, np.float32)
    order = np.arange(ROUNDS, dtype=np.int32)
    contestants = {
        "olo": functools.partial(w1.ours, olo.streams.LinearCosts(table), scales, 1),
        "plain JAX": functools.partial(w1.plain, table, order[None], scales),
        "numba": functools.partial(with_numba.ball_run, table, order, scales[0]),
    }
    yield Workload("W5, one run", ROUNDS, contestants)
