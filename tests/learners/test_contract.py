"""What every learner promises. `contract.py` says how to add one."""

import importlib
import pickle
import pkgutil
from unittest import mock

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import olo_jax as olo
from olo_jax.core import Adversary, Learner
from olo_jax.core.adversary import seed_keys
from olo_jax.core.numerics import cast
from olo_jax.core.paths import with_values
from olo_jax.engine.game import problem_of
from tests.learners import cases
from tests.learners.contract import MEMBERS, SEEDS, SILENT_ROUNDS, Opponents

CASES = [
    case
    for module in pkgutil.iter_modules(cases.__path__)
    for case in importlib.import_module(f"{cases.__name__}.{module.name}").CASES
]
SEED = 1
EAGER_ROUNDS = 3
ROUNDING = {"rtol": 2e-4, "atol": 2e-4}


class Trial:
    """A case, swept in the tuned layout against every opponent."""

    def __init__(self, case):
        self.case = case
        [(path, self.values)] = case.axis.items()
        self.path = f"learner.{path}"
        self.game = olo.Game(case.learner, case.stream, case.comparator)
        self.members = case.stream.members if isinstance(case.stream, Opponents) else ()
        opponents = {"stream.which": range(len(self.members))} if self.members else {}
        seeds = SEEDS if case.bound == "expected" else 2
        swept = self.sweep(self.game, {self.path: self.values} | opponents, seeds, "lanes")
        swept = swept.rename({swept.loss.dims[0]: "setting"})
        self.swept = swept.rename({"stream.which": "opponent"}) if self.members else swept

    def sweep(self, game, axes, seeds, layout):
        options = {"rounds": self.case.rounds, "checkpoints": "all", "record": ["iterates"]}
        return olo.sweep(game, axes, seeds=seeds, layout=layout, **options)

    def game_at(self, setting):
        """The game of one setting against the first opponent."""
        alone = {"stream.members": self.members[:1]} if self.members else {}
        return with_values(self.game, {self.path: self.values[setting]} | alone, checked=True)

    def cell(self, setting, opponent=0):
        cell = self.swept.isel(setting=setting, opponent=opponent, missing_dims="ignore")
        return cell.sel(seed=SEED)

    def bound_game(self, setting, dtype):
        game = cast(self.game_at(setting), dtype)
        problem = problem_of(game.stream, self.case.rounds)
        return game.evolve(stream=game.stream.for_seed(SEED)).bind(problem)

    def by_hand(self, dtype):
        """The first setting's game, the learner's first state, and the adversary's memory."""
        game = self.bound_game(0, dtype)
        return game, game.learner.init(game.start(), seed_keys(SEED)[2]), game.stream.init()


@pytest.fixture(scope="module", params=CASES, ids=lambda case: case.id)
def trial(request):
    return Trial(request.param)


@pytest.fixture
def quick_compiler():
    """The runs that the tuned one is compared with are short, so their code need not be fast."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@jax.jit
def contains(domain, points):
    return jax.vmap(domain.contains)(points)


def shipped(family):
    return {kind for kind, cls in family.kinds.items() if cls.__module__.startswith("olo_jax.")}


def test_every_learner_has_a_case():
    assert shipped(Learner) <= {case.learner.kind for case in CASES}


def test_every_adversary_is_an_opponent():
    module = olo.streams.Greedy.__module__
    kinds = Adversary.kinds
    wanted = {k for k in shipped(Adversary) if kinds[k].adaptive or kinds[k].__module__ == module}
    assert wanted <= {make(3).kind for make in MEMBERS.values()}


def test_a_tuned_cell_equals_the_plain_single_run_and_new_values_do_not_trace(
    trial, quick_compiler
):
    first = trial.sweep(trial.game_at(0), {}, [SEED], "plain")
    traced = AssertionError("a new value traced the learner again")
    with mock.patch.object(type(trial.case.learner), "update", side_effect=traced):
        second = trial.sweep(trial.game_at(1), {}, [SEED], "plain")
    assert not np.array_equal(first.iterate, second.iterate), "the case's axis changes nothing"
    for setting, single in enumerate([first, second]):
        for name in ("iterate", "loss", "regret", "bound"):
            np.testing.assert_allclose(
                trial.cell(setting)[name], single[name][0], err_msg=name, **ROUNDING
            )
    if trial.case.native and jax.default_backend() == "cpu":
        assert trial.swept.attrs["layout"] == "lanes+native"


def test_eager_equals_jit_even_when_pickled_between_rounds(trial, quick_compiler):
    game, state, memory = trial.by_hand(jnp.float32)
    played = []
    for t in range(EAGER_ROUNDS):
        game = game.evolve(learner=pickle.loads(pickle.dumps(game.learner)))
        state = pickle.loads(pickle.dumps(state))
        drawn = game.stream.drawn(SEED, jnp.int32(t))
        with jax.disable_jit():
            state, memory, seen, *_ = game.play_round(state, memory, drawn)
        played.append(np.atleast_1d(seen.action))
    np.testing.assert_allclose(played, trial.cell(0).iterate[:EAGER_ROUNDS], **ROUNDING)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_state_keeps_its_shapes_and_dtypes(trial, dtype):
    def before_and_after():
        game, state, memory = trial.by_hand(np.dtype(dtype))
        return state, game.play_round(state, memory, game.stream.drawn(SEED, jnp.int32(0)))[0]

    with jax.enable_x64(dtype == "float64"):
        before, after = jax.eval_shape(before_and_after)
    chex.assert_trees_all_equal_structs(before, after)
    assert [(x.shape, x.dtype) for x in jax.tree.leaves(before)] == [
        (x.shape, x.dtype) for x in jax.tree.leaves(after)
    ]


def test_it_survives_every_opponent_and_zero_gradients(trial):
    assert (trial.swept.status == "ok").all()
    assert np.isfinite(trial.swept.iterate).all()
    if "late" in trial.members and trial.case.learner.plays == "points":
        played = trial.cell(0, trial.members.index("late")).iterate.values
        np.testing.assert_allclose(played[SILENT_ROUNDS], played[0], atol=1e-6)
        assert not np.array_equal(played[-1], played[0])


def test_plays_stay_in_the_domain(trial):
    if trial.case.learner.plays == "predictions":
        assert trial.swept.sizes["coordinate"] == 1
        return
    for setting in range(len(trial.values)):
        played = trial.swept.iterate.isel(setting=setting).values
        domain = trial.bound_game(setting, jnp.float32).domain
        assert np.all(contains(domain, played.reshape(-1, played.shape[-1])))


def test_regret_stays_under_the_bound(trial):
    swept, kind = trial.swept, trial.case.bound
    if kind is None:
        assert swept.bound.isnull().all()
        assert (swept.bound_note != "").all()
        return
    assert set(swept.bound_note.values.ravel()) == {""}
    assert set(swept.bound_kind.values.ravel()) == {kind}
    excess = swept.regret + swept.regret_gap - swept.bound
    if kind == "expected":
        excess = excess.mean("seed", skipna=False)
    # Some bounds are attained, and then float32 rounding may fall on either side.
    assert (excess <= 1e-5 * (1 + abs(swept.bound))).all(), excess.max().item()
