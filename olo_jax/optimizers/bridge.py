"""A learner as an optax transformation."""

from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import optax
from jax import Array
from optax._src.base import NO_PARAMS_MSG

from olo_jax import schedules
from olo_jax.core import Component, Learner, Schedule, fields
from olo_jax.errors import InputError
from olo_jax.optimizers import placement
from olo_jax.optimizers.blocks import Block, blocks_of
from olo_jax.optimizers.lean import Lean, advance
from olo_jax.optimizers.refusals import check_memory, check_needs

_MEMORY_LIMIT = 1e9
Rate: TypeAlias = Any  # A number, one of our schedules, or any function of the count.


def to_optax(
    learner: Learner,
    *,
    per_leaf: bool = False,
    horizon: int | None = None,
    key: Array | int = 0,
    memory_limit: float | None = None,
) -> optax.GradientTransformationExtraArgs:
    """The optimizer whose parameters are the learner's plays, from the initial ones on.

    Its updates are whole moves: scaling them later in a chain voids the learner's bound.

    Args:
        learner: One that needs only gradients, or also the loss, which `update` takes as `value`.
        per_leaf: Gives each leaf a learner of its own. By default the leaves are one vector.
        horizon: The number of updates, for a learner or schedule that takes it from a game.
        key: A random key or a seed, for a learner that flips coins.
        memory_limit: The most bytes that full matrices may take. By default 1 GB.

    >>> from olo_jax import domains, learners
    >>> optimizer = to_optax(learners.OGD(step_size=1.0, domain=domains.Ball(radius=5.0)))
    >>> params = {"a": jnp.zeros(()), "b": jnp.zeros(())}
    >>> updates, _ = optimizer.update({"a": 30.0, "b": 40.0}, optimizer.init(params), params)
    >>> jax.tree.map(lambda x: round(float(x), 4), updates)
    {'a': -3.0, 'b': -4.0}
    """
    check_needs(learner)
    return Optimizer(learner, None, per_leaf, horizon, key, memory_limit).transformation()


class LearnerState(NamedTuple):
    count: Array  # type: ignore[assignment]  # The name that optax looks for.
    learners: tuple[Any, ...]  # What is kept of the learner's state, for each block of leaves.
    # By the index of a bfloat16 or float16 leaf: how far it is from where the learner plays.
    remainders: tuple[Array | None, ...]


class Optimizer(Component):
    learner: Learner = fields.part(Learner)
    # Multiplies each move, for a learner that has no step size of its own.
    learning_rate: Schedule | None = schedules.step_size(None)
    per_leaf: bool = fields.flag(False)
    horizon: int | None = fields.count(None)
    key: Any = 0
    memory_limit: float | None = fields.number(None, above=0)
    leans: Any = fields.derived()  # Tracing a learner takes longer than an eager update.

    def setup(self) -> None:
        self._fill(leans={})

    def _key(self) -> Array:
        key = jnp.asarray(self.key)
        return (
            jax.random.key(key) if not key.ndim and jnp.issubdtype(key.dtype, jnp.integer) else key
        )

    def transformation(self) -> optax.GradientTransformationExtraArgs:
        return optax.GradientTransformationExtraArgs(self.init, self.update)

    def _lean(self, block: Block) -> Lean:
        if block not in self.leans:
            try:
                self.leans[block] = Lean.of(
                    block.fit(self.learner, self.horizon), block, self._key()
                )
            except TypeError as error:
                if self.horizon is not None:
                    raise
                # This raises again if the missing horizon was not the cause.
                Lean.of(block.fit(self.learner, 1000), block, self._key())
                name = type(self.learner).__name__
                raise InputError(f"{name} needs the number of updates. Give `horizon`.") from error
        return self.leans[block]

    def _leans(self, leaves: list[Array]) -> list[Lean]:
        return list(map(self._lean, blocks_of(leaves, self.learner, per_leaf=self.per_leaf)))

    def init(self, params: optax.Params) -> LearnerState:
        leaves = _leaves(params)
        leans = self._leans(leaves)
        check_memory(leans, self.memory_limit or _MEMORY_LIMIT)
        # A learner that builds up its moves from tiny ones would stall if they were rounded away.
        remainders = {
            i: jnp.zeros_like(leaves[i], lean.block.dtype)
            for lean in leans
            for i in lean.block.indices
            if placement.is_coarse(leaves[i]) and lean.point is None and not lean.absolute
        }
        return LearnerState(
            jnp.zeros((), jnp.int32),
            tuple(self._init_block(lean, leaves) for lean in leans),
            tuple(map(remainders.get, range(len(leaves)))),
        )

    def _init_block(self, lean: Lean, leaves: list[Array]) -> Any:
        block, learner = lean.block, lean.block.fit(self.learner, self.horizon)
        start = block.gather({i: placement.unsharded(leaves[i]) for i in block.indices})
        if lean.absolute and hasattr(learner, "domain"):
            start = learner.domain.project(start)
        packed = lean.pack(learner.init(start, self._key()))
        return jax.tree.map(lambda x: placement.placed_like(leaves[block.indices[0]], x), packed)

    def update(
        self,
        updates: optax.Updates,
        state: Any,
        params: optax.Params | None = None,
        *,
        value: Any = None,
        **extra_args: Any,
    ) -> tuple[optax.Updates, LearnerState]:
        if "loss" not in self.learner.needs:
            value = None
        elif value is None:
            raise InputError(f"{type(self.learner).__name__} needs the loss. Pass it as `value`.")
        read = None if params is None else _leaves(params), value
        moves, state = placement.sharded_as_given(self._step, (_leaves(updates), state), read)
        return jax.tree.unflatten(jax.tree.structure(updates), moves), state

    def _step(
        self, carried: tuple[list[Array], LearnerState], read: tuple[list[Array] | None, Any]
    ) -> tuple[list[Array], LearnerState]:
        (grads, state), (params, loss) = carried, read
        moves, states = dict(enumerate(grads)), []
        for lean, packed in zip(self._leans(params or grads), state.learners, strict=True):
            move, packed = self._step_block(lean, packed, grads, params, loss)
            if self.learning_rate is not None:
                move *= jnp.asarray(self.learning_rate(state.count), move.dtype)
            moves |= lean.block.scatter(move)
            states.append(packed)
        remainders = list(state.remainders)
        for i, remainder in enumerate(remainders):
            if remainder is not None and params:
                moves[i], remainders[i] = placement.with_remainder(
                    moves[i] + remainder, params[i], grads[i].dtype
                )
        count = optax.safe_increment(state.count)
        updates = [placement.stored_like(grad, moves[i]) for i, grad in enumerate(grads)]
        return updates, LearnerState(count, tuple(states), tuple(remainders))

    def _step_block(
        self, lean: Lean, packed: Any, grads: list[Array], params: list[Array] | None, loss: Any
    ) -> tuple[Array, Any]:
        block, learner, point = lean.block, lean.block.fit(self.learner, self.horizon), None
        if lean.absolute:
            if params is None:
                raise ValueError(NO_PARAMS_MSG)
            point = block.gather(params)
        before = lean.unpack(packed, point)
        after = advance(learner, before, block.gather(grads), loss)
        move = learner.predict(after) - (learner.predict(before) if point is None else point)
        return move, jax.tree.map(placement.stored_like, packed, lean.pack(after))


def _leaves(tree: Any) -> list[Array]:
    return [jnp.asarray(leaf) for leaf in jax.tree.leaves(tree)]
