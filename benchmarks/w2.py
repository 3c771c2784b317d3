"""W2: logistic regression on a table of 20,000 x 32. 256 settings x 8 shuffles, loss only."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax

import olo_jax as olo
from benchmarks.timing import Workload

ROWS, DIM, SEEDS = 20_000, 32, 8
SCALES, POWERS = np.geomspace(1e-3, 1, 64), np.array([0, 0.25, 0.5, 0.75])


def table():
    rng = np.random.default_rng(0)
    features = (rng.normal(size=(ROWS, DIM)) / np.sqrt(DIM)).astype(np.float32)
    chances = 1 / (1 + np.exp(-features @ (3 * rng.normal(size=DIM))))
    return features, np.where(rng.random(ROWS) < chances, 1, -1).astype(np.float32)


def ours(learner, stream):
    axes = {"learner.step_size.scale": SCALES, "learner.step_size.power": POWERS}
    result = olo.sweep(olo.Game(learner, stream, "none"), axes, seeds=SEEDS, checkpoints=1)
    return result.loss.values[..., -1]


@functools.partial(jax.jit, static_argnums=0)
def plain(factory, features, labels, orders):
    def run(scale, power, order):
        optimizer = factory(lambda count: scale * (count + 1.0) ** -power)

        def step(carry, row):
            point, state = carry
            loss, grad = jax.value_and_grad(
                lambda w: jax.nn.softplus(-labels[row] * (features[row] @ w))
            )(point)
            update, state = optimizer.update(grad, state)
            return (optax.apply_updates(point, update), state), loss

        zero = jnp.zeros(DIM)
        return jax.lax.scan(step, (zero, optimizer.init(zero)), order)[1].sum()

    settings = (x.ravel() for x in jnp.meshgrid(SCALES, POWERS, indexing="ij"))
    losses = jax.vmap(jax.vmap(run, (0, 0, None)), (None, None, 0))(*settings, orders)
    return losses.T.reshape(len(SCALES), len(POWERS), SEEDS)


def our_orders(rows, seeds):
    """The order in which each seed meets the rows, so that the results can be compared."""
    numbers = olo.streams.LinearCosts(np.arange(rows), shuffle=True)

    def order(seed):
        return jax.vmap(lambda t: numbers.for_seed(seed).drawn(seed, t)[1].slope[0])(
            jnp.arange(rows)
        )

    return jax.vmap(order)(jnp.arange(seeds)).astype(int)


def workloads():
    features, labels = table()
    stream = olo.streams.Examples(features, labels, loss="logistic", shuffle=True)
    orders = our_orders(ROWS, SEEDS)
    for name, learner, factory in [
        ("OGD", olo.learners.OGD(olo.schedules.Power()), optax.sgd),
        ("Adam", olo.learners.Adam(olo.schedules.Power()), optax.adam),
    ]:
        contestants = {
            "olo": functools.partial(ours, learner, stream),
            "plain JAX": functools.partial(plain, factory, features, labels, orders),
        }
        yield Workload(f"W2, {name}", ROWS * len(SCALES) * len(POWERS) * SEEDS, contestants)
