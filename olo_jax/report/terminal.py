"""The summary as `olo run` prints it."""

import math
from typing import Any

import pandas as pd

from olo_jax.report.changing import as_regret, recorded_measures
from olo_jax.report.printing import (
    print_remarks,
    print_table,
    printable,
    spell_interval,
    spell_number,
)
from olo_jax.report.selection import Results
from olo_jax.report.summary import RISKS, summary

_MOST_ROWS = 60
_WORRYING_GAP = 1e-3  # Of the regret.


def print_summary(results: Results) -> None:
    print_remarks(results)
    frame = summary(results)
    if frame.empty:
        print("No run has finished.")
        return
    shown = frame.head(_MOST_ROWS)
    _print_regrets(shown)
    print("\nMeans over seeds at the last round, ± a 95% interval.")
    if shown["rate"].any():
        print("Growth is the rate that the mean regret follows, and its fitted exponent.")
    if frame["setting"].any():
        print("The best setting is picked on these same seeds, which flatters it.")
    if missing := frame["missing"].sum():
        print(f"{missing} of {frame['runs'].sum()} runs are missing. The means leave them out.")
    if len(frame) > _MOST_ROWS:
        print(f"{len(frame) - _MOST_ROWS} more rows are not shown. `olo export` has them all.")
    _print_footnotes(shown)
    for measure in recorded_measures(results):
        changing = summary(as_regret(results, measure)).head(_MOST_ROWS)
        print(f"\n{measure.capitalize()} regret:")
        # These regrets jump when the environment does, so no rate describes them.
        _print_regrets(changing.assign(rate=""), paths=measure == "dynamic")
        _print_footnotes(changing)
    if "risk" in shown:
        print()
        _print_risks(shown.dropna(subset=["risk", "averaged_risk"], how="all"))


def _print_regrets(frame: pd.DataFrame, *, paths: bool = False) -> None:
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
        "growth": [_spell_growth(row) for row in rows],
        "diverged": [f"{row.diverged} of {row.runs}" for row in rows],
    }
    print_table(columns, text=("learner", "problem", "best setting", "growth"))


def _print_risks(frame: pd.DataFrame) -> None:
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
    print_table(columns, text=("learner", "problem", "iterate"))


def _spell_growth(row: Any) -> str:
    if not row.rate:
        return ""
    margin = "" if math.isnan(row.exponent_margin) else f" ± {row.exponent_margin:.2f}"
    return f"{row.rate}: {row.exponent:z.2f}{margin}"


def _print_footnotes(frame: pd.DataFrame) -> None:
    for note in dict.fromkeys(filter(None, map(_footnote, frame.itertuples()))):
        print(printable(note))


def _footnote(row: Any) -> str | None:
    notes = []
    if row.regret_note:
        notes.append(f"no regret, because {row.regret_note}")
    elif row.bound_note:
        notes.append(f"no bound, because {row.bound_note}")
    if row.regret_gap > _WORRYING_GAP * max(abs(row.regret), 1):
        notes.append(f"the true regret may be up to {row.regret_gap:.3g} higher")
    return f"{row.learner}: {'; '.join(notes)}." if notes else None
