"""Keeps programs that factor batches of matrices from deadlocking each other on a CPU.

Before JAX 0.12, a batched LAPACK call hands its matrices to XLA's thread pool and waits for them,
even on a thread of that pool. Once every thread waits, none is left to do the work.
"""

import math
import threading
from collections.abc import Callable
from typing import Any

import jax

from olo_jax.core.tracing import nested_equations
from olo_jax.engine.devices import cores

# The pool has a thread for each core, and one program may wait in several calls at once.
_TURNS = threading.Semaphore(max(cores() // 4, 1))


def taking_turns(compiled: Callable[..., Any], jaxpr: Any) -> Callable[..., Any]:
    """`compiled`, made to wait for a turn if its jaxpr could deadlock."""
    if jax.__version_info__ >= (0, 12) or not _factors_batches(jaxpr):
        return compiled

    def in_turn(*arguments: Any) -> Any:
        with _TURNS:
            return jax.block_until_ready(compiled(*arguments))

    return in_turn


def _factors_batches(jaxpr: Any) -> bool:
    equations = (inner for top in jaxpr.eqns for inner in (top, *nested_equations(top)))
    return any(
        hasattr(jax.lax.linalg, f"{equation.primitive.name}_p")
        and math.prod(equation.invars[0].aval.shape[:-2]) > 1
        for equation in equations
    )
