import jax
import jax.numpy as jnp

from olo_jax.core.numerics import norm


def test_the_norm_of_a_constant_zero_survives_constant_folding():
    assert jax.jit(lambda: norm(jnp.zeros(3)))() == 0
