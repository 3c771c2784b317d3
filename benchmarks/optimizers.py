"""One update of a million parameters, by each coordinate-wise learner and by `optax.adam`.

A step is one compiled call that updates and applies, with its buffers donated, as in training.
The rate counts parameters. Different algorithms reach different points, so the race checks only
that as many coordinates moved downhill. The target for Adam's "Time / ours" is 1 / 1.2 or more.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax

import olo_jax as olo
from benchmarks.timing import Workload

SHAPES = [(500, 1000), (1000,), (1000, 498), (1000,)]
STEPS = 200
OURS = {
    "ogd on a box": olo.optimizers.ogd(domain=olo.domains.Box()),
    "adagrad": olo.to_optax(olo.learners.AdaGrad(1e-3)),
    "adam": olo.to_optax(olo.learners.Adam()),
    "amsgrad": olo.optimizers.amsgrad(),
    "burkholder_diagonal": olo.optimizers.burkholder_diagonal(),
    "kt per coordinate": olo.optimizers.kt(per_coordinate=True),
}


def contestant(optimizer, grads):
    @functools.partial(jax.jit, donate_argnums=(0, 1))
    def step(params, state, grads):
        updates, state = optimizer.update(grads, state, params)
        return optax.apply_updates(params, updates), state

    def run():
        params = [jnp.zeros(shape) for shape in SHAPES]
        state = optimizer.init(params)
        for _ in range(STEPS):
            params, state = step(params, state, grads)
        return np.array([np.sum(p * g < 0) for p, g in zip(params, grads, strict=True)])

    return run


def workloads():
    rng = np.random.default_rng(0)
    grads = [jnp.asarray(rng.normal(size=shape), jnp.float32) for shape in SHAPES]
    adam = contestant(optax.adam(1e-3), grads)
    for name, optimizer in OURS.items():
        contestants = {f"olo {name}": contestant(optimizer, grads), "optax.adam": adam}
        yield Workload("Update of 1M parameters", STEPS * 10**6, contestants)
