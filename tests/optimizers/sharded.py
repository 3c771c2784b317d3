"""Steps every factory on two devices, with automatic and with explicit mesh axes."""

import functools
import inspect

import chex
import jax
from jax.sharding import AxisType, NamedSharding, PartitionSpec

from tests.optimizers.factories import FACTORIES, START, gradient, quick_jit, step

SPECS = {"b": PartitionSpec("x"), "w": PartitionSpec(None, "x")}


def check(optimizer, axis_type, *, state_too):
    mesh = jax.make_mesh((2,), ("x",), (axis_type,))
    shardings = {name: NamedSharding(mesh, spec) for name, spec in SPECS.items()}
    params = jax.device_put(START, shardings)
    state = optimizer.init(params)
    compiled = quick_jit(functools.partial(step, optimizer, grad=gradient))
    moved, after = compiled(params, state)
    for name, x in moved.items():
        assert x.sharding.is_equivalent_to(shardings[name], x.ndim), (name, x.sharding)
    for x in jax.tree.leaves((state.learners[-1], after.learners[-1])) * state_too:
        if x.shape == START["w"].shape:
            assert x.sharding.is_equivalent_to(shardings["w"], 2), x.sharding
    return jax.device_get(moved)


def main():
    for name, factory in FACTORIES.items():
        by_leaf = {"per_leaf": True} if "per_leaf" in inspect.signature(factory).parameters else {}
        optimizer = factory(0.25, **by_leaf)
        automatic = check(optimizer, AxisType.Auto, state_too=True)
        chex.assert_trees_all_close(check(optimizer, AxisType.Explicit, state_too=True), automatic)
        print(name)
    for axis_type in (AxisType.Auto, AxisType.Explicit):
        check(FACTORIES["adagrad_norm"](), axis_type, state_too=False)


if __name__ == "__main__":
    main()
