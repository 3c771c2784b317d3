"""Compiles a loop into one native function. All use of XLA's undocumented attribute is here.

On a CPU, XLA runs a loop's body as a list of separately dispatched kernels, which costs more than
a small learner's step. It compiles a call that is tagged `xla_cpu_small_call` whole. Callers must
be ready for that to fail, and to compile again without it.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import JaxprEqn

from olo_jax.core.numerics import size_of
from olo_jax.core.tracing import all_equations, nested_equations

T = TypeVar("T")

_NAME = "olo_native_loop"
_ORDER = "olo_after"
_ATTRIBUTE = "xla_cpu_small_call"
TAG_PRIMITIVE = "xla_metadata_value"

COMPILER_OPTIONS: dict[str, Any] = {
    "xla_cpu_experimental_ynn_fusion_type": "",  # A native function cannot hold library fusions.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",  # The engine does the threading.
    "xla_cpu_prefer_vector_width": 512,  # Where the processor has such registers.
    "xla_cpu_copy_insertion_use_region_analysis": True,  # Spares a copy of the state each round.
}
# What is known to compile inside the function. Sorts, scatters and LAPACK calls do not.
_ALLOWED = frozenset(
    """abs add add_any and argmax argmin atan2 bitcast_convert_type broadcast_in_dim ceil clamp
    concatenate cond convert_element_type copy cos cumsum custom_jvp_call div dot_general
    dynamic_slice dynamic_update_slice eq erf erf_inv exp exp2 expm1 floor gather ge gt integer_pow
    iota is_finite jit le log log1p log2 logistic lt max min mul ne neg not or pad pow reduce_and
    reduce_max reduce_min reduce_or reduce_prod reduce_sum rem reshape rev round rsqrt scan select_n
    shift_left shift_right_logical sign sin slice split sqrt square squeeze stack stop_gradient sub
    tanh tile transpose unstack while xor""".split()
)


def call(function: Callable[..., T]) -> Callable[..., T]:
    """`function` as the call that `run_as_one_function` tags."""

    def named(*arguments: Any) -> T:
        return function(*arguments)

    named.__name__ = _NAME
    return jax.jit(named)


def is_call(equation: JaxprEqn) -> bool:
    return equation.params.get("name") == _NAME


def run_as_one_function(function: Callable[[], T]) -> T:
    """Calls `function`, and asks for it to be compiled whole.

    The tag sits on its first output, which must be a number that the caller uses.
    """
    closed, shapes = jax.make_jaxpr(function, return_shape=True)()

    def touching_every_input(inputs: list[Any]) -> list[Any]:
        first, *rest = jax.core.eval_jaxpr(closed.jaxpr, inputs)
        return [jnp.where(_never(inputs), 0, first), *rest]

    first, *rest = call(touching_every_input)(closed.consts)
    first = set_xla_metadata(first, **{_ATTRIBUTE: "true"}, inlineable="false")
    return jax.tree.unflatten(jax.tree.structure(shapes), [first, *rest])


def _never(inputs: list[Any]) -> jax.Array:
    """False, in a way that reads every input, and that LLVM sees through but XLA does not.

    XLA aborts the process if its own optimisations leave an input of the function unused.
    """
    bits = jnp.int32(2)
    for x in inputs:
        is_key = jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key)
        corner = (jax.random.key_data(x) if is_key else jnp.asarray(x)).ravel()[:1]
        bits |= jnp.any(corner != 0).astype(jnp.int32)
    return bits == 0


def after_first(tree: T, before: T) -> T:
    """`tree`, with a note for `lanes` that its first leaf should be computed before the others.

    XLA updates a state in place only if every read of it must come first. A loss that nothing
    else depends on need not, so without the note the whole state is copied in each round. Leaves
    that are as they were `before` get no note, which would cost a pass over them.
    """

    def olo_after(leaves: list[Any]) -> list[Any]:
        return leaves

    leaves, structure = jax.tree.flatten(tree)
    noted = jax.tree.unflatten(structure, jax.jit(olo_after)(leaves))
    return jax.tree.map(lambda new, old, late: new if new is old else late, tree, before, noted)


def is_order(equation: JaxprEqn) -> bool:
    return equation.params.get("name") == _ORDER


def ordered(first: jax.Array, later: jax.Array) -> jax.Array:
    """`later`, in a way that XLA takes to depend on `first`. Both have lanes last."""
    # As in `_never`, LLVM sees that this is false.
    never = ((first.reshape(-1, first.shape[-1])[0] != 0).astype(jnp.int32) | 2) == 0
    return jnp.where(never, jnp.zeros_like(later), later)


def can_compile(program: Any) -> bool:
    """Whether the tagged calls in a jaxpr hold only what a native function can."""
    return all(
        all(
            size_of(v.aval) for v in equation.invars
        )  # An empty input cannot be read: see `_never`.
        and all(inner.primitive.name in _ALLOWED for inner in nested_equations(equation))
        for equation in filter(is_call, all_equations(program.eqns))
    )


def took_effect(compiled: jax.stages.Compiled) -> bool:
    lines = (compiled.as_text() or "").splitlines()
    return any(_ATTRIBUTE in line and _NAME in line for line in lines)
