import jax
import jax.numpy as jnp
import numpy as np
import pytest

from olo_jax.learners import KT

EXAMPLE = np.array([[0.6, -0.8], [0.5, 0.5], [-0.3, 0.1]])


@jax.jit
def play(learner, start, grads):
    def step(state, grad):
        return learner.update(state, grad), learner.predict(state)

    return jax.lax.scan(step, learner.init(start), grads)


def test_the_worked_example():
    state, _ = play(KT(), jnp.zeros(2), EXAMPLE)
    np.testing.assert_allclose(KT().predict(state), [-0.1672, 0.0418], rtol=1e-6)


@pytest.mark.parametrize("per_coordinate", [False, True])
def test_it_equals_a_float64_loop_and_keeps_its_bound(per_coordinate):
    grads = np.random.default_rng(0).uniform(-2, 3, (200, 2))
    learner, start = KT(0.5, 5.0, per_coordinate), np.array([1.0, -2.0])
    state, played = play(learner, start, grads)
    wealth, total = 0.5, np.zeros(2)
    for t, coin in enumerate(grads / 5):
        bet = -wealth * total / (t + 1)
        np.testing.assert_allclose(played[t], start + bet, rtol=1e-4, atol=1e-6)
        wealth, total = wealth - (coin * bet if per_coordinate else coin @ bet), total + coin
    comparator = start - [30, 40]
    distance = np.array([30, 40] if per_coordinate else [50])
    bound = 5 * np.sum(0.5 + distance * np.sqrt(200 * np.log1p(24 * (400 * distance) ** 2)))
    guarantee = learner.guarantee(state, jnp.asarray(comparator))
    assert guarantee.bound == pytest.approx(bound, rel=1e-5)
    assert all(guarantee.checks.values())
    assert np.sum(grads * (played - comparator)) <= bound


@pytest.mark.parametrize(
    ("grad", "failed"), [(1.0, "the wealth was capped"), (1.01, "a gradient exceeded")]
)
def test_equal_gradients_stay_finite_and_void_the_bound(grad, failed):
    state, played = play(KT(), jnp.zeros(1), np.full((300, 1), grad))
    assert np.isfinite(played).all()
    checks = KT().guarantee(state, jnp.ones(1)).checks
    assert next(reason for reason, held in checks.items() if not held).startswith(failed)
