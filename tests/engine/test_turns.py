import subprocess
import sys

import jax
import jax.numpy as jnp
import pytest

from olo_jax.engine.turns import taking_turns

# Elementwise work and products move a program onto XLA's pool, where it then factors a batch.
SIDE_BY_SIDE = """
import os
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
from concurrent.futures import ThreadPoolExecutor
import jax, jax.numpy as jnp, numpy as np
from olo_jax.engine.program import call_compiled

def step(_, x):
    y = jax.lax.optimization_barrier(jnp.sin(x) + jnp.exp(x))
    return x + 1e-5 * (y + jnp.linalg.svd(y[:16])[0].sum(0))

def program(x):
    return jax.lax.fori_loop(0, 20, step, x)

x = np.random.default_rng(0).random((512, 16, 16), np.float32)
with ThreadPoolExecutor(2) as threads:
    print(len(list(threads.map(lambda _: call_compiled(program, (), x), range(20)))))
"""


def test_programs_that_factor_batches_side_by_side_all_finish():
    """In a process of its own, since a deadlock would leave JAX unusable."""
    command = [sys.executable, "-c", SIDE_BY_SIDE]
    assert subprocess.check_output(command, text=True, timeout=120).strip() == "20"


@pytest.mark.parametrize(
    ("function", "shape"),
    [(jnp.linalg.eigh, (3, 3)), (jnp.linalg.eigh, (1, 3, 3)), (jnp.sin, (8, 3, 3))],
)
def test_other_programs_never_wait(function, shape):
    assert taking_turns(function, jax.make_jaxpr(function)(jnp.ones(shape)).jaxpr) is function
