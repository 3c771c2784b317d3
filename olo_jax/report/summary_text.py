"""The summary of a run, for people to read."""

import math
from typing import Any

import pandas as pd

from olo_jax.report.changing import as_regret, recorded_measures
from olo_jax.report.selection import Results, best_settings, count_problems, learners_in, over_seeds
from olo_jax.report.summary import RISKS, summary_row
from olo_jax.report.tables import Table, spell_interval, spell_number

_MOST_ROWS = 60
_WORRYING_GAP = 1e-3  # Of the regret.


def summary_tables(results: Results) -> list[Table]:
    frame = _first_rows(results)
    if frame.empty:
        return [Table("No run has finished.", {})]
    tables = [_regrets("Regret", frame, _notes(results, frame))]
    for measure in recorded_measures(results):
        # These regrets jump when the environment does, so no rate describes them.
        changing = _first_rows(as_regret(results, measure)).assign(rate="")
        title = f"{measure.capitalize()} regret"
        tables.append(_regrets(title, changing, [], paths=measure == "dynamic"))
    if "risk" in frame:
        tables.append(_risks(frame.dropna(subset=["risk", "averaged_risk"], how="all")))
    return tables


def _first_rows(results: Results) -> pd.DataFrame:
    return pd.DataFrame(map(summary_row, best_settings(results, most=_MOST_ROWS)))


def _notes(results: Results, frame: pd.DataFrame) -> list[str]:
    notes = ["Means over seeds at the last round, ± a 95% interval."]
    if frame["rate"].any():
        notes.append(
            "growth: which of a + b log n, a + b sqrt(n) and a + b n the mean regret follows."
        )
        notes.append("exponent: the slope of log regret against log n, which an offset a shifts.")
    if frame["setting"].any():
        notes.append("The best setting is picked on these same seeds, which flatters it.")
    missing, runs = frame["missing"].sum(), frame["runs"].sum()
    if hidden := count_problems(results) - len(frame):
        notes.append(f"{hidden} more rows are not shown. `olo export` has every run.")
        datasets = learners_in(results).values()
        missing = sum(int(over_seeds(dataset, "loss")["missing"].sum()) for dataset in datasets)
        runs = sum(dataset["loss"].size // dataset.sizes["round"] for dataset in datasets)
    if missing:
        notes.append(f"{missing} of {runs} runs are missing. The means leave them out.")
    return notes


def _regrets(title: str, frame: pd.DataFrame, notes: list[str], *, paths: bool = False) -> Table:
    rows = list(frame.itertuples())
    columns = {
        "learner": [row.learner for row in rows],
        "problem": [row.problem.replace(", ", "\n") for row in rows],
        "best setting": [row.setting.replace(", ", "\n") for row in rows],
        "loss": [spell_number(row.loss) for row in rows],
        "regret": [spell_interval(row.regret, row.regret_margin) for row in rows],
        "bound": [
            spell_number(row.bound) + " (expected)" * (row.bound_kind == "expected") for row in rows
        ],
        "path length": [spell_number(row.path_length) if paths else "" for row in rows],
        "growth": [row.rate for row in rows],
        "exponent": [_spell_exponent(row) if row.rate else "" for row in rows],
        "diverged": [f"{row.diverged} of {row.runs}" for row in rows],
    }
    footnotes = dict.fromkeys(filter(None, map(_footnote, rows)))
    return Table(title, columns, ("learner", "problem", "best setting"), [*notes, *footnotes])


def _risks(frame: pd.DataFrame) -> Table:
    """Two rows for each learner and problem: its last iterate, and its averaged one."""
    iterates = {"last": "", "averaged": "averaged_"}
    rows = [(row, iterate) for row in frame.to_dict("records") for iterate in iterates]
    columns = {
        "learner": [row["learner"] for row, _ in rows],
        "problem": [row["problem"].replace(", ", "\n") for row, _ in rows],
        "iterate": [iterate for _, iterate in rows],
    }
    for name in filter(frame.__contains__, RISKS):
        columns[name.replace("held_out_", "held-out ")] = [
            spell_interval(row[iterates[iterate] + name], row[f"{iterates[iterate]}{name}_margin"])
            for row, iterate in rows
        ]
    return Table("Risk", columns, ("learner", "problem", "iterate"))


def _spell_exponent(row: Any) -> str:
    margin = "" if math.isnan(row.exponent_margin) else f" ± {row.exponent_margin:.2f}"
    return f"{row.exponent:z.2f}{margin}"


def _footnote(row: Any) -> str | None:
    notes = []
    if row.regret_note:
        notes.append(f"no regret, because {row.regret_note}")
    elif row.bound_note:
        notes.append(f"no bound, because {row.bound_note}")
    if row.regret_gap > _WORRYING_GAP * max(abs(row.regret), 1):
        notes.append(f"the true regret may be up to {row.regret_gap:.3g} higher")
    return f"{row.learner}: {'; '.join(notes)}." if notes else None
