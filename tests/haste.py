"""For tests that compile many programs and barely run them: XLA spends less on each."""

import contextlib
import functools
from unittest import mock

import jax

_OPTIONS = {
    "xla_backend_optimization_level": 0,
    "xla_cpu_use_fusion_emitters": False,
    "xla_cpu_parallel_codegen_split_count": 1,
}


@functools.cache
def _is_known(name):
    try:
        jax.jit(lambda: 0).lower().compile({name: _OPTIONS[name]})
    except jax.errors.JaxRuntimeError:
        return False
    return True


@contextlib.contextmanager
def hasty_compilation():
    options = {name: value for name, value in _OPTIONS.items() if _is_known(name)}
    compile_well = jax.stages.Lowered.compile

    def compile_hastily(lowered, compiler_options=None, **others):
        return compile_well(lowered, options | (compiler_options or {}), **others)

    with mock.patch.object(jax.stages.Lowered, "compile", compile_hastily):
        yield
