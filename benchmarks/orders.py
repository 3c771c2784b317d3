import jax
import jax.numpy as jnp
import numpy as np

import olo_jax as olo


def our_orders(rows, seeds):
    """The order in which each seed meets shuffled rows, so that a peer can meet them alike."""
    numbers = olo.streams.LinearCosts(np.arange(rows), shuffle=True)

    def row(seed, t):
        return numbers.for_seed(seed).drawn(seed, t)[1].slope[0]

    table = jax.jit(jax.vmap(jax.vmap(row, (None, 0)), (0, None)))
    return np.asarray(table(jnp.arange(seeds), jnp.arange(rows)), np.int32)
