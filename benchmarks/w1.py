"""W1: OGD on the unit ball with linear costs. d = 16, 64 seeds x 64 step sizes, 10,000 rounds."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax

import olo_jax as olo
from benchmarks.timing import Workload
from olo_jax.core.adversary import seed_keys

DIM, SEEDS, ROUNDS = 16, 64, 10_000
SCALES = np.geomspace(1e-3, 10, 64)
CHECKPOINTS = np.unique(np.rint(np.geomspace(1, ROUNDS, 64)).astype(int))


def ours():
    learner = olo.learners.OGD(olo.schedules.Power(), olo.domains.Ball())
    game = olo.Game(learner, olo.streams.Linear(dim=DIM, mean=0.1))
    axes = {"learner.step_size.scale": SCALES}
    return olo.sweep(game, axes, seeds=SEEDS, rounds=ROUNDS, checkpoints=CHECKPOINTS).regret.values


@jax.jit
@functools.partial(jax.vmap, in_axes=(0, None))
@functools.partial(jax.vmap, in_axes=(None, 0))
def plain(scale, seed):
    """The usual script. It draws from our generator, so that the results can be compared."""
    optimizer, key = optax.sgd(lambda count: scale / jnp.sqrt(count + 1.0)), seed_keys(seed)[1]

    def step(carry, t):
        point, state, total = carry
        grad = 0.1 + jax.random.normal(jax.random.fold_in(key, t), (DIM,))
        update, state = optimizer.update(grad, state)
        moved = optax.projections.projection_l2_ball(optax.apply_updates(point, update))
        return (moved, state, total + grad), (grad @ point, jnp.linalg.norm(total + grad))

    zero = jnp.zeros(DIM)
    _, (losses, best) = jax.lax.scan(step, (zero, optimizer.init(zero), zero), jnp.arange(ROUNDS))
    return (jnp.cumsum(losses) + best)[CHECKPOINTS - 1]


def workloads():
    contestants = {"olo": ours, "plain JAX": lambda: plain(SCALES, np.arange(SEEDS))}
    yield Workload("W1", SEEDS * len(SCALES) * ROUNDS, contestants)
