import jax
import jax.numpy as jnp
import numpy as np
import pytest

from olo_jax.engine.clock import ahead

ROUNDS = 12


def draw(t):
    return jnp.cos(t + jnp.arange(3.0))


def descent(next_count):
    def step(run, grad):
        count, x = run
        return next_count(count, grad), x - grad / jnp.log(count + 2.0)

    return step


def play(step, draw, run):
    for t in range(ROUNDS):
        run = step(run, draw(jnp.int32(t)))
    return run


@pytest.mark.parametrize(
    ("next_count", "is_a_clock"),
    [
        pytest.param(lambda count, _: count + 1, True, id="by one"),
        pytest.param(lambda count, _: count + 3, True, id="by three"),
        pytest.param(lambda count, _: (count + 1) % 7, False, id="wraps around"),
        pytest.param(lambda count, _: count + count, False, id="doubles"),
        pytest.param(lambda count, g: count + (g[0] > 0), False, id="counts events"),
        pytest.param(lambda count, g: jnp.where(g[0] > 0, count + 1, 0), False, id="restarts"),
    ],
)
def test_only_what_follows_from_a_clock_leaves_the_step_and_no_result_changes(
    next_count, is_a_clock
):
    step, first = descent(next_count), (jnp.int32(5), jnp.zeros(3))
    shorter_step, longer_draw = ahead(step, first, draw)

    jax.tree.map(
        np.testing.assert_array_equal,
        play(shorter_step, longer_draw, first),
        play(step, draw, first),
    )
    left = jax.make_jaxpr(shorter_step)(first, longer_draw(jnp.int32(0))).eqns
    assert ("log" not in {equation.primitive.name for equation in left}) == is_a_clock
