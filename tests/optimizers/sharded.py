"""Steps every factory on two devices, and prints what it has checked."""

import functools

import chex
import jax
import optax
from jax.sharding import AxisType, NamedSharding, PartitionSpec

from tests.optimizers.factories import FACTORIES, START, step, unoptimized

SPECS = {"b": PartitionSpec("x"), "w": PartitionSpec(None, "x")}


def check(optimizer, axis_type):
    """Before a step and after it, every tree like the parameters is sharded like them."""
    mesh = jax.make_mesh((2,), ("x",), (axis_type,))
    shardings = {name: NamedSharding(mesh, spec) for name, spec in SPECS.items()}

    @jax.jit
    def run(params):
        first = optimizer.init(params)
        return first, step(optimizer, params, first)

    def compare(x, sharding):
        assert x.sharding.is_equivalent_to(sharding, x.ndim), (x.sharding, sharding)

    first, (moved, after) = run(jax.device_put(START, shardings))
    jax.tree.map(compare, moved, shardings)
    for state in first, after:
        optax.tree.map_params(optimizer, compare, state, shardings)
    return jax.device_get(moved)


def check_by_hand(optimizer):
    """Data parallelism as older code writes it, with a copy of the state on each device."""
    mesh = jax.make_mesh((2,), ("x",), (AxisType.Auto,))
    whole = PartitionSpec()
    run = functools.partial(step, optimizer)
    mapped = jax.jit(jax.shard_map(run, mesh=mesh, in_specs=whole, out_specs=whole))
    return jax.device_get(mapped(START, optimizer.init(START))[0])


def main():
    for name, factory in FACTORIES.items():
        optimizer = factory(0.25)
        automatic = check(optimizer, AxisType.Auto)
        if name in ("amsgrad", "burkholder_matrix", "ons"):  # Each way of dividing the leaves.
            chex.assert_trees_all_close(check(optimizer, AxisType.Explicit), automatic, atol=1e-6)
        if name == "kt":
            chex.assert_trees_all_close(check_by_hand(optimizer), automatic, atol=1e-6)
        print(name)


if __name__ == "__main__":
    with unoptimized():
        main()
