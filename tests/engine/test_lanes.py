"""The lanes-last interpreter against vmap, on the cases where such a layout tends to break."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax import lax

from olo_jax.engine.lanes import lanes

WIDTH = 8
SHARED = jnp.arange(WIDTH * WIDTH, dtype="float32").reshape(WIDTH, WIDTH) / 50


@jax.custom_jvp
def doubled_derivative(x):
    return x


doubled_derivative.defjvp(lambda primals, tangents: (primals[0], 2 * tangents[0]))


def adam_steps(x):
    optimizer = optax.adam(lambda count: 0.1 / (count + 1))

    def step(carry, grad):
        update, state = optimizer.update(grad * carry[0], carry[1])
        return (carry[0] + update, state), update.sum()

    return lax.scan(step, (x, optimizer.init(x)), SHARED)


def own_key(x):
    key = jax.random.key((100 * x[0]).astype(int), impl="philox4x32")
    return lax.fori_loop(
        0,
        3,
        lambda _, c: (jax.random.split(c[0])[0], c[1] + jax.random.normal(c[0], x.shape)),
        (key, x),
    )[1]


CASES = {
    "a vector as long as the tile is wide": lambda x: x * SHARED[1] + x[2],
    "products": lambda x: (SHARED @ x, x @ SHARED, jnp.outer(x, x) @ SHARED, x @ x),
    "batched products": lambda x: jnp.einsum(
        "bij,bj->ib", SHARED.reshape(2, 8, 4), x.reshape(2, 4)
    ),
    "a large product": lambda x: jnp.tile(x, (40, 5)) @ jnp.tile(SHARED, (5, 5)),
    "float16 product": lambda x: jnp.dot(
        300 * jnp.sign(x).astype("float16"),
        jnp.full(WIDTH, 300, "float16"),
        preferred_element_type="float32",
    ),
    "shared cond": lambda x: lax.cond(
        SHARED[0, 1] > 0, lambda: (x, 1.0), lambda: (0 * SHARED[0], x[0])
    ),
    "own cond": lambda x: lax.cond(x[0] > 0, lambda: (x, 1.0), lambda: (SHARED[0], 2.0)),
    "cond that no lane takes": lambda x: lax.cond(x[0] > 99, lambda: x, lambda: -x),
    "own switch": lambda x: lax.switch(jnp.argmax(x[:3]), [jnp.sin, jnp.cos, jnp.abs], x),
    "own while": lambda x: lax.while_loop(
        lambda c: c[0] @ c[0] > 0.01, lambda c: (c[0] / 2, c[1] + 1), (x, 0)
    ),
    "a carry that widens late": lambda x: lax.fori_loop(
        0, 3, lambda _, c: (c[1], c[2], x[0]), (1.0, 2.0, 3.0)
    ),
    "nested scan": lambda x: lax.scan(
        lambda c, a: lax.scan(lambda d, b: (d * a + b, d), c, x), 1.0, x, reverse=True
    ),
    "optax": adam_steps,
    "keys": own_key,
    "indexing": lambda x: (
        x[jnp.argmin(x)],
        x.at[jnp.argmax(x)].set(0),
        jnp.sort(x),
        x[::-2],
        jnp.cumsum(x),
    ),
    "shapes": lambda x: jnp.concatenate(
        [x.reshape(2, 4).T.ravel(), SHARED[0], jnp.stack(jnp.split(x, 2))[1]]
    ),
    "clip": lambda x: (lax.clamp(0.0, x, 1.0), jnp.where(x[0] > 0, x, 0)),
    "eigh": lambda x: jnp.linalg.eigvalsh(jnp.outer(x, x) + SHARED @ SHARED.T),
    "nothing mapped": lambda x: SHARED[0] + 1,
}


def inputs():
    return jnp.asarray(np.random.default_rng(0).normal(size=(WIDTH, WIDTH)), "float32")


@pytest.mark.parametrize("function", CASES.values(), ids=CASES)
def test_lanes_equal_vmap(function):
    ours, theirs = (jax.tree.leaves(jax.jit(t(function))(inputs())) for t in (lanes, jax.vmap))
    for a, b in zip(ours, theirs, strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        np.testing.assert_allclose(a, b, atol=2e-6 * np.abs(b).max())


def test_custom_derivatives_survive():
    grad = jax.grad(lambda x: lanes(doubled_derivative)(x).sum())(inputs())
    assert (grad == 2).all()


def test_a_nan_lane_ends_and_leaves_its_neighbours_alone():
    run = jax.jit(lanes(CASES["own while"]))
    clean, dirty = run(inputs()), run(inputs().at[3].set(jnp.nan))
    np.testing.assert_array_equal(np.delete(clean[0], 3, 0), np.delete(dirty[0], 3, 0))


def test_state_that_no_setting_affects_is_not_widened():
    def count_and_move(x):
        return lax.scan(lambda c, _: ((c[0] + 1, c[1] * c[0]), None), (jnp.int32(1), x), length=3)[
            0
        ]

    [scan] = [
        e
        for e in jax.make_jaxpr(lanes(count_and_move))(inputs()).eqns
        if e.primitive.name == "scan"
    ]
    assert [v.aval.shape for v in scan.outvars] == [(), (WIDTH, WIDTH)]
