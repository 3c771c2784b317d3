"""Moves what depends only on a count of the rounds, such as a schedule, out of the loop.

In the loop, a logarithm of the count is one slow scalar in each round. With the draws, it is
computed for a block of rounds at once, in vector registers.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import JaxprEqn, Literal

from olo_jax.engine.pace import Run


def ahead(
    step: Callable[[Run, Any], Run], first: Run, draw: Callable[[Array], Any]
) -> tuple[Callable[[Run, Any], Run], Callable[[Array], Any]]:
    """A step and a draw that together do the same from `first`, with more of it in the draw."""
    closed = jax.make_jaxpr(step)(first, jax.eval_shape(draw, jnp.zeros((), jnp.int32)))
    jaxpr, (leaves, structure) = closed.jaxpr, jax.tree.flatten(first)
    strides = _counters(jaxpr)
    starts = dict(zip(jaxpr.invars, leaves, strict=False))
    early, timed = _foreseeable(jaxpr, set(strides))
    readings = [var for equation in timed for var in equation.outvars]
    rest = [equation for equation in jaxpr.eqns if equation not in timed]

    def evaluate(equations: Any, inputs: Any, outputs: Any, values: Sequence[Any]) -> list[Any]:
        unnamed = jaxpr.debug_info.with_unknown_names()
        part = jaxpr.replace(eqns=equations, invars=inputs, outvars=outputs, debug_info=unnamed)
        return jax.core.eval_jaxpr(part, closed.consts, *values)

    def longer_draw(t: Array) -> Any:
        counts = [starts[var] + t * stride for var, stride in strides.items()]
        return draw(t), evaluate(early, list(strides), readings, counts)

    def shorter_step(run: Run, drawn: Any) -> Run:
        values = jax.tree.leaves((run, drawn))
        outputs = evaluate(rest, [*jaxpr.invars, *readings], jaxpr.outvars, values)
        return jax.tree.unflatten(structure, outputs)

    return shorter_step, longer_draw


def _counters(jaxpr: Any) -> dict[Any, int]:
    """The carried integers that gain a constant in each round, and those constants."""
    becomes = dict(zip(jaxpr.invars, jaxpr.outvars, strict=False))
    strides = {}
    for equation in jaxpr.eqns:
        if equation.primitive.name == "add" and equation.outvars[0].aval.dtype == jnp.int32:
            count, stride = equation.invars
            constant = isinstance(stride, Literal) and not isinstance(count, Literal)
            if constant and becomes.get(count) is equation.outvars[0]:
                strides[count] = int(stride.val)
    return strides


def _foreseeable(jaxpr: Any, counters: set[Any]) -> tuple[list[JaxprEqn], list[JaxprEqn]]:
    """The scalar equations that need only counters and constants, and those that need a counter."""
    known, changing = counters | set(jaxpr.constvars), set(counters)
    early, timed = [], []
    for equation in jaxpr.eqns:
        read = {var for var in equation.invars if not isinstance(var, Literal)}
        if equation.effects or not read <= known or any(v.aval.shape for v in equation.outvars):
            continue
        early.append(equation)
        known.update(equation.outvars)
        if read & changing:
            changing.update(equation.outvars)
            timed.append(equation)
    return early, timed
