"""What a learner declares to be put through the contract in `test_contract.py`.

Add a module to `tests/learners/cases/` with a list `CASES`, such as

    CASES = [
        Case(OGD(Power(), Ball()), {"step_size.scale": [0.3, 2]}),
        Case(Hedge(), {"step_size.scale": [0.3, 2]}, Opponents(costs="experts")),
    ]

A case compiles two games. To run one: `pytest tests/learners/test_contract.py -k NAME`.
"""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from olo_jax import streams
from olo_jax.core import Adversary, Learner, Quadratic, Stream, fields
from olo_jax.core.numerics import cast, norm_and_direction
from olo_jax.costs import LinearModel, Loss, SquaredDistance

SILENT_ROUNDS = 2
SEEDS = 32
_ROUNDS = 256  # After which the opponents' draws repeat.


class Noise(Stream):
    """Random unit gradients with a drift. They make no ties, so rounding changes no decision."""

    dim: int = fields.count()

    def draw(self, key, t):
        return None, Quadratic(norm_and_direction(0.3 + jax.random.normal(key, (self.dim,)))[1])


class Late(Stream):
    """Zero gradients at first, and then the same one for ever."""

    dim: int = fields.count()

    def draw(self, key, t):
        return None, Quadratic(-1.0 * (t >= SILENT_ROUNDS) * (jnp.arange(self.dim) == 0))


# Each makes an adversary for a dimension, with |g| <= 1.
MEMBERS = {
    "noise": Noise,
    "late": Late,
    "greedy": streams.Greedy,
    "greedy_l1": lambda dim: streams.Greedy(dim, norm="l1"),
    "orthogonal": streams.Orthogonal,
    "random_signs": streams.RandomSigns,
    "flip_flop": streams.FlipFlop,
    "reddi_periodic": lambda dim: streams.ReddiPeriodic(dim, rare=1, common=-1 / 3),
    "reddi_stochastic": lambda dim: streams.ReddiStochastic(dim, 1, -1 / 12, chance=0.1),
}


class Opponents(Adversary):
    """All the `members` in one program. The contract sweeps `which`, the one that plays.

    Its gradient g, of norm at most 1, gives the round's cost according to `costs`:

    - "gradients": `<g, w>`.
    - "experts": the losses `(1 + g) / 2`, which lie in [0, 1].
    - "tracking": `|w + g|^2 / 2`, which is strongly convex.
    - "linear" and "square": an example, for learners of points or of predictions. The context x
      has norm 1; it is one fixed vector for even seeds and random for odd ones. The member sees the
      prediction p as its first coordinate, and the loss is `g[0] p` or `(p + g[0])^2 / 2`.

    For other contexts, such as the entries of a matrix, subclass it and override `context`.
    """

    costs: str = fields.choice(
        ["gradients", "experts", "tracking", "linear", "square"], "gradients"
    )
    dim: int = fields.count(3, at_least=3)
    which: float = fields.number(0)
    members: tuple[str, ...] = fields.static(tuple(MEMBERS))

    @property
    def supervised(self):
        return self.costs in Loss.kinds

    @property
    def _members(self):
        return [MEMBERS[name](self.dim) for name in self.members]

    def context(self, key, t):
        return norm_and_direction(jax.random.normal(key, (self.dim,)))[1]

    def drawn(self, seed, t):
        # Looked up, since compiling the generators again would be half the cost of each case.
        row, column = seed % SEEDS, t % _ROUNDS
        tables = [_member_draws(name, self.dim) for name in self.members]
        contexts = _contexts(type(self), self.dim) if self.supervised else None
        return _look_up(tables, row, column), _look_up(contexts, row, column * (seed % 2))

    def init(self):
        return [member.init() for member in self._members]

    def pose(self, memory, drawn):
        return drawn[1]

    def respond(self, memory, drawn, action):
        of_members, context = drawn
        if self.supervised:
            prediction = context.ravel() @ action if action.ndim else action
            action = prediction * (jnp.arange(self.dim) == 0)
        answers = [
            member.respond(own, draw, action)
            for member, own, draw in zip(self._members, memory, of_members, strict=True)
        ]
        grad = sum(jnp.where(self.which == i, cost.slope, 0) for i, (_, cost) in enumerate(answers))
        if self.supervised:
            label = grad[0] if self.costs == "linear" else -grad[0]
            cost = LinearModel(context, Loss.kinds[self.costs](label))
        elif self.costs == "tracking":
            cost = SquaredDistance(-grad)
        else:
            cost = Quadratic(grad if self.costs == "gradients" else (1 + grad) / 2)
        return [own for own, _ in answers], cost


@functools.cache
def _member_draws(name, dim):
    return _tabulate(MEMBERS[name](dim).drawn)


@functools.cache
def _contexts(cls, dim):
    def context(seed, t):
        return cls(dim=dim).context(jax.random.fold_in(jax.random.key(seed), t), t)

    return _tabulate(context)


def _tabulate(draw):
    with jax.ensure_compile_time_eval(), jax.enable_x64(False):
        table = jax.jit(jax.vmap(jax.vmap(draw, (None, 0)), (0, None)))
        return jax.device_get(table(np.arange(SEEDS), np.arange(_ROUNDS)))


def _look_up(tables, row, column):
    return jax.tree.map(lambda x: jnp.asarray(x)[row, column], cast(tables, jnp.result_type(float)))


@dataclasses.dataclass(frozen=True)
class Case:
    learner: Learner
    # One path from the learner, with two values of that number. Both must keep the bound.
    axis: dict[str, list[float]]
    # `Opponents`, or a stream of the case's own if it cannot play against those.
    stream: Adversary = Opponents()
    # As in `Game`. A learner without a bounded domain needs one.
    comparator: Any = None
    # The `bound_kind` at every round of every run, or None for a learner that must report no bound.
    # An expected bound is compared with the mean over `SEEDS` seeds.
    bound: str | None = "sure"
    # Whether its loop must compile as one native function.
    native: bool = True
    # Also the horizon. Parameter-free learners leave float32 after some 130 equal gradients.
    rounds: int = 100
    # Tells the cases of one kind apart.
    name: str = ""

    @property
    def id(self):
        return "-".join(filter(None, [self.learner.kind or type(self.learner).__name__, self.name]))
