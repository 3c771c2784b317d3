"""What certified regret adds: logistic OGD on a9a, at 64 checkpoints, for one shuffle.

Set A9A to the path of that LIBSVM file. Without it, this benchmark is left out.
"""

import functools
import os

import olo_jax as olo
from benchmarks.timing import Workload


def losses(stream, comparator):
    learner = olo.learners.OGD(olo.schedules.Power(), olo.domains.Ball(2.0))
    return olo.sweep(olo.Game(learner, stream, comparator)).loss.values


def workloads():
    if "A9A" in os.environ:
        stream = olo.streams.Table(os.environ["A9A"], loss="logistic", shuffle=True)
        contestants = {
            "olo, with regret": functools.partial(losses, stream, None),
            "olo, loss alone": functools.partial(losses, stream, "none"),
        }
        yield Workload("a9a", stream.length, contestants, most_repeats=2)
