"""Which step-size schedule is best, with each at its own best rate and judged on fresh seeds."""

import hashlib
import json
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from olo_jax.core import Adversary, Stream
from olo_jax.core.paths import describe
from olo_jax.engine import Game
from olo_jax.errors import InputError, ResultWarning, within
from olo_jax.studies import entrants, record
from olo_jax.studies.heat import Heat
from olo_jax.studies.pilot import Pilot, Refined, Travel
from olo_jax.studies.rules import MEASURES, Rules
from olo_jax.studies.search import Trial
from olo_jax.sweeps import store
from olo_jax.sweeps.execute import execute
from olo_jax.sweeps.plan import Plan

_CURVE_POINTS = 40
_PILOT_POINTS = 1000


def compare_schedules(
    stream: Adversary,
    optimizers: Mapping[str, Any],
    schedules: Mapping[str, Any] = entrants.USUAL_SCHEDULES,
    *,
    comparator: Any = None,
    progress: bool = False,
    **options: Any,
) -> xr.DataTree:
    """Tunes each schedule's base rate on some seeds, then runs it at that rate on others.

    Args:
        stream: The task.
        optimizers: By name: learners with a step size, or optax's names or factories.
        schedules: By name: schedules, functions of the count, or `olo.schedules.Refined()`.
        comparator: As for `Game`.
        progress: Whether to show progress bars on standard error.
        **options: `rounds`, `seeds`, `tuning_seeds`, `tune_by`, `baseline`, `warmup`, `rates`,
            `most_doublings`, `near`, `precision` and `layout`, as in a study's config.

    Returns:
        A node for each optimizer and horizon. `olo.report.ranking` makes the table.
    """
    if not isinstance(optimizers, Mapping) or not optimizers:
        raise InputError(
            "optimizers must map names to optimizers, and hold at least one, as in "
            '{"sgd": olo.learners.OGD(), "adamw": optax.adamw}.'
        )
    games = {n: Game(entrants.as_learner(o), stream, comparator) for n, o in optimizers.items()}
    return ScheduleStudy(games, schedules, Rules(**options)).run(progress=progress)


class ScheduleStudy:
    """Constructing it checks everything, and does no work."""

    def __init__(
        self, games: Mapping[str, Game], schedules: Mapping[str, Any], rules: Rules
    ) -> None:
        self._stream = next(iter(games.values())).stream
        self._schedules = entrants.contestants(schedules, rules)
        self._rules = rules.replace(
            tune_by=rules.tune_by or ("regret" if self._stream.adaptive else "last_loss"),
            baseline=rules.baseline or next(iter(self._schedules)),
        )
        self._measure = MEASURES[str(self._rules.tune_by)]
        self._record = [] if self._stream.adaptive else ["risk"]
        self._heats = entrants.arrange(games, self._schedules, self._rules)
        self._progress = False
        self._hindsight: dict[str, xr.Dataset] = {}
        for heat in self._heats:
            with within(f"optimizer {heat.optimizer!r}"):
                self._check(heat)

    def _check(self, heat: Heat) -> None:
        heat.plan([(next(iter(heat.shapes)), 1.0)], [0], 1, self._record)
        self._hindsight_plan(heat)
        if self._measure == "regret" and heat.game.comparator_set is None:
            raise InputError("tuning by regret needs convex costs and a comparator.")
        if self._measure != "regret" and self._stream.adaptive:
            raise InputError('against an adversary there is no fixed loss, so tune by "regret".')
        if self._measure == "held_out_risk" and not self._holds_out():
            raise InputError(
                "tuning by held_out_loss needs held-out rows: set the stream's held_out."
            )

    def _holds_out(self) -> bool:
        return isinstance(self._stream, Stream) and self._stream.for_risk(held_out=True) is not None

    def fingerprint(self) -> str:
        heats = [(h.name, describe(h.game), describe(h.shapes)) for h in self._heats]
        whole = [describe(self._rules), describe(self._schedules), heats]
        return hashlib.sha256(json.dumps(whole).encode()).hexdigest()

    def run(self, *, progress: bool, config_text: str = "") -> xr.DataTree:
        fingerprint, self._progress, rules = self.fingerprint(), progress, self._rules
        if not self._stream.random:
            warnings.warn(
                "every seed meets the same stream, so the intervals say nothing and the rates are "
                "tuned on the runs that are reported. Set shuffle = true.",
                ResultWarning,
                stacklevel=3,
            )
        self._hindsight = self._play(self._hindsight_plan)
        self._tune()
        pilots = {name: Pilot.of(runs) for name, runs in self._play(self._pilot_plan).items()}
        for heat in self._heats:
            self._refine(heat, pilots[heat.name])
        self._tune()
        finals = self._play(self._final_plan)

        datasets = {
            h.name: record.final_runs(h, self._with_regret(h, finals[h.name])) for h in self._heats
        }
        results = store.gather(datasets, fingerprint, config_text)
        results.attrs |= {"study": "schedules", "rules": json.dumps(describe(rules))}
        for heat, node in zip(self._heats, results.children.values(), strict=True):
            node["tuning"] = xr.DataTree(
                record.tuning(heat, pilots[heat.name], node.dataset["round"].values)
            )
        return results

    def _play(self, plan_of: Callable[[Heat], Plan | None]) -> dict[str, xr.Dataset]:
        """All the heats go together, so that their programs compile side by side."""
        plans = {heat.name: plan for heat in self._heats if (plan := plan_of(heat)) is not None}
        return execute(plans, progress=self._progress) if plans else {}

    def _tune(self) -> None:
        def wanted(heat: Heat) -> list[tuple[str, int]]:
            return [(name, k) for name, search in heat.searches.items() for k in search.wanted()]

        def next_rates(heat: Heat) -> Plan | None:
            entries = [(name, 2.0**k) for name, k in wanted(heat)]
            return heat.trials(entries, self._record) if entries else None

        while results := self._play(next_rates):
            for heat in self._heats:
                if heat.name in results:
                    final = self._with_regret(heat, results[heat.name]).isel(round=-1)
                    scores = record.scores(final, self._measure).values
                    worse = record.ended_worse(final).values
                    for i, (name, exponent) in enumerate(wanted(heat)):
                        heat.searches[name].trials[exponent] = Trial(scores[i], worse[i])

    def _refine(self, heat: Heat, pilot: Pilot | None) -> None:
        for name, schedule in self._schedules.items():
            if isinstance(schedule, Refined) and entrants.needs_pilot(schedule):
                if pilot is None:
                    raise InputError(
                        f"schedule {name!r} cannot be refined for {heat.name!r}: the pilot run "
                        "diverged or never moved. Start `rates` elsewhere, or leave it out."
                    )
                entrants.enter(heat, name, schedule.schedule(pilot, is_sgd=heat.is_sgd))

    def _hindsight_plan(self, heat: Heat) -> Plan | None:
        comparators, rules = heat.game.comparator_set, self._rules
        if comparators is None or self._stream.adaptive:
            return None
        return heat.hindsight(
            comparators, rules.for_reporting + rules.for_tuning * (self._measure == "regret")
        )

    def _pilot_plan(self, heat: Heat) -> Plan:
        leader = min(heat.searches, key=lambda name: heat.searches[name].least)
        rounds = _evenly(heat.rounds, _PILOT_POINTS)
        return heat.plan(
            [(leader, heat.rate(leader))], self._rules.for_tuning, rounds, ["grad_norms", Travel()]
        )

    def _final_plan(self, heat: Heat) -> Plan:
        entries = [(name, heat.rate(name)) for name in heat.shapes]
        return heat.plan(
            entries, self._rules.for_reporting, _evenly(heat.rounds, _CURVE_POINTS), self._record
        )

    def _with_regret(self, heat: Heat, runs: xr.Dataset) -> xr.Dataset:
        solved = self._hindsight.get(heat.name)
        if solved is None or not runs["seed"].isin(solved["seed"]).all():
            return runs
        solved = solved.sel(seed=runs["seed"])
        if self._measure == "regret" and solved["regret"].isnull().any():
            raise InputError(
                f"{heat.name}: there is no best point to tune regret against. "
                "Name a bounded comparator."
            )
        return record.with_regret(runs, solved)


def _evenly(rounds: int, points: int) -> list[int]:
    return np.unique(np.linspace(1, rounds, points).round().astype(int)).tolist()
