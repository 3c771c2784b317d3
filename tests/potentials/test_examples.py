"""Worked examples, to nine digits."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from olo_jax.core import Round
from olo_jax.learners import Burkholder
from olo_jax.potentials import VAW, Diagonal, Experts, Matrix, NormAdaptive, Quadratic, ZigZag
from tests.potentials.playing import quick_jit

pytestmark = pytest.mark.usefixtures("float64")

GRADIENTS = np.array([(0.6, -0.8), (0.5, 0.5), (-0.3, 0.1)])
NEXT = np.array([0.6, 0.8])


def predicting(potential, rule, **keys):
    return Burkholder(potential, rule, **keys).evolve(sees_examples=True)


def fourth_prediction(learner, features, last, slope):
    @quick_jit
    def play():
        state = learner.init(learner.domain.project(jnp.zeros(len(last))))
        for x in features:
            state = learner.update(state, slope(learner.predict(state, x)), Round(x))
        return learner.predict(state, last)

    return play()


@pytest.mark.parametrize(
    ("potential", "expected"),
    [
        (Quadratic(0.5), (-0.4, 0.1)),
        (Diagonal(), (-0.9176629355, 0.1507556723)),
        (NormAdaptive(10), (-0.1199308835, 0.02998272087)),
    ],
)
def test_weights(potential, expected):
    learner = Burkholder(potential)
    state, update = learner.init(jnp.zeros(2)), quick_jit(learner.update)
    for grad in GRADIENTS:
        state = update(state, grad)
    np.testing.assert_allclose(quick_jit(learner.predict)(state), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("potential", "rule", "expected"),
    [
        (Quadratic(0.5), "tangent", -0.16),
        (Quadratic(0.5), "two_point", -0.16),
        (Quadratic(0.5), "minimax", -0.16),
        (Experts(1), "tangent", 0.7462117157),
        (Experts(1), "two_point", 0.7460909007),
        (Diagonal(), "two_point", -0.2880363710),
        (NormAdaptive(10), "two_point", -0.04768505268),
        (NormAdaptive(10), "minimax", -0.04768505268),
    ],
)
def test_predictions(potential, rule, expected):
    found = fourth_prediction(predicting(potential, rule), GRADIENTS, NEXT, lambda p: 1.0)
    assert found == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("rule", "expected"), [("two_point", 0.008647691708), ("tangent", 0.009042157177)]
)
def test_matrix(rule, expected):
    learner, entries = predicting(Matrix(0.5, rows=2), rule), np.eye(4)
    found = fourth_prediction(learner, entries[:3], entries[3], lambda p: -1.0)
    assert found == pytest.approx(expected, abs=1e-9)


def test_vaw():
    found = fourth_prediction(Burkholder(VAW()), GRADIENTS, NEXT, lambda p: p - 1)
    assert found == pytest.approx(0.1495370370, abs=1e-9)


def test_zigzag():
    potential = ZigZag(eta=1, q=3)
    steps = [potential.outcomes(g, 1.0)[side] for g, side in zip(GRADIENTS, [0, 1, 0], strict=True)]
    tau = jax.tree.map(lambda *terms: sum(terms), *steps)
    np.testing.assert_allclose(potential.weights(tau), (-0.8, -1.866666667), rtol=0, atol=1e-9)
