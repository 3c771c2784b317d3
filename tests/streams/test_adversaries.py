import jax
import jax.numpy as jnp
import numpy as np
import pytest

import olo_jax as olo
from olo_jax import streams


def gradients(adversary, plays):
    """Its answers to these plays, one after another."""

    def answer(memory, round):
        t, play = round
        memory, cost = adversary.respond(memory, adversary.drawn(0, t), play)
        return memory, cost.slope

    rounds = jnp.arange(len(plays)), jnp.asarray(plays, float)
    return np.asarray(jax.lax.scan(answer, adversary.init(), rounds)[1])


@pytest.mark.parametrize(
    ("norm", "order", "dual"), [("l2", 2, 2), ("l1", 1, np.inf), ("max", np.inf, 1)]
)
def test_greedy_charges_the_dual_norm_of_the_play(norm, order, dual):
    plays = np.vstack([np.zeros(4), np.random.default_rng(0).normal(size=(50, 4))])
    grads = gradients(streams.Greedy(4, 2.0, norm), plays)
    np.testing.assert_allclose(np.linalg.norm(grads, order, axis=1), 2, rtol=1e-6)
    charged = (grads * plays).sum(1)
    np.testing.assert_allclose(charged, 2 * np.linalg.norm(plays, dual, axis=1), rtol=1e-6)


def test_orthogonal_charges_nothing_while_its_sum_grows_like_a_root():
    plays = np.random.default_rng(0).normal(size=(400, 3))
    plays[:3] = [[0, 0, 0], [1, 0, 0], [1e-20, 1e-20, 0]]  # No play, the sum itself, a tiny one.
    grads = gradients(streams.Orthogonal(3, 2.0), plays)
    np.testing.assert_allclose((grads * plays).sum(1), 0, atol=1e-5)
    lengths = np.linalg.norm(grads.cumsum(0), axis=1)
    np.testing.assert_allclose(lengths, 2 * np.sqrt(np.arange(1, 401)), rtol=1e-5)


@pytest.mark.parametrize(
    ("stream", "expected"),
    [
        (streams.FlipFlop(2, scale=2), [1, -2, 2, -2, 2, -2]),
        (streams.ReddiPeriodic(2), [3, -1, -1, 3, -1, -1]),
        (streams.ReddiPeriodic(2, 1010, -10, every=4), [1010, -10, -10, -10, 1010, -10]),
    ],
)
def test_fixed_sequences_act_on_the_first_coordinate(stream, expected):
    assert gradients(stream, np.zeros((6, 2))).T.tolist() == [expected, [0] * 6]


def test_random_ones_have_their_stated_chances():
    signs = 2 * gradients(streams.RandomSigns(4), np.zeros((20_000, 4)))
    assert set(signs.ravel()) == {-1, 1}
    np.testing.assert_allclose(signs.mean(0), 0, atol=0.025)
    np.testing.assert_allclose(np.cov(signs.T), np.eye(4), atol=0.025)
    grads = gradients(streams.ReddiStochastic(1, 12, -1, chance=0.1), np.zeros((20_000, 1)))
    assert set(grads.ravel()) == {12, -1}
    assert np.mean(grads == 12) == pytest.approx(0.1, abs=0.007)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: streams.Orthogonal(2), "dim must be a whole number >= 3"),
        (lambda: streams.ReddiPeriodic(every=2.5), "every must be a whole number of rounds"),
    ],
)
def test_impossible_adversaries_are_refused(make, message):
    with pytest.raises(olo.InputError, match=message):
        make()
