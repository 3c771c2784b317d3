"""W1 at shapes that do not suit the tuned layout."""

import jax.numpy as jnp

import olo_jax as olo
from benchmarks.ball import Sweep


class AgainstGreedy(Sweep):
    def stream(self):
        return olo.streams.Greedy(self.dim)

    def gradient(self, key, point):
        # Every play lies along the first coordinate, where the adversary's ties go.
        length = jnp.linalg.norm(point)
        return jnp.where(length > 0, point / length, jnp.arange(self.dim) == 0)


def workloads():
    shapes = {
        "1 setting, 1 seed": Sweep(settings=1, seeds=1, rounds=100_000),
        "3 settings, 4 seeds": Sweep(settings=3, seeds=4, rounds=100_000),
        "65 settings, 16 seeds": Sweep(settings=65, seeds=16),
        "1 setting, 1,024 seeds": Sweep(settings=1, seeds=1024, rounds=2000),
        "d = 1": Sweep(dim=1),
        "d = 4,096, 4 seeds": Sweep(dim=4096, seeds=4, rounds=1000),
        "float64": Sweep(precision="float64"),
    }
    yield from (sweep.workload(title) for title, sweep in shapes.items())
    yield AgainstGreedy(seeds=1, settings=1024).workload("Greedy adversary", tolerance=1e-3)
