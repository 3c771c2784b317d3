"""The summary as `olo run` prints it."""

from typing import Any

from olo_jax.report.printing import print_remarks, print_table, spell_interval, spell_number
from olo_jax.report.selection import Results
from olo_jax.report.summary import summary

_MOST_ROWS = 60
_WORRYING_GAP = 1e-3  # Of the regret.


def print_summary(results: Results) -> None:
    print_remarks(results)
    frame = summary(results)
    rows = list(frame.head(_MOST_ROWS).itertuples())
    columns = {
        "learner": [row.learner for row in rows],
        "problem": [row.problem.replace(", ", "\n") for row in rows],
        "best setting": [row.setting.replace(", ", "\n") for row in rows],
        "loss": [spell_number(row.loss) for row in rows],
        "regret": [spell_interval(row.regret, row.regret_margin) for row in rows],
        "bound": [
            spell_number(row.bound) + " (expected)" * (row.bound_kind == "expected") for row in rows
        ],
        "diverged": [f"{row.diverged} of {row.runs}" for row in rows],
    }
    print_table(columns, text=("learner", "problem", "best setting"))

    print("\nMeans over seeds at the last round, ± a 95% interval.")
    if frame["setting"].any():
        print("The best setting is picked on these same seeds, which flatters it.")
    if len(frame) > _MOST_ROWS:
        print(f"{len(frame) - _MOST_ROWS} more rows are not shown. `olo export` has them all.")
    for note in dict.fromkeys(filter(None, map(_footnote, rows))):
        print(note)


def _footnote(row: Any) -> str | None:
    notes = []
    if row.regret_note:
        notes.append(f"no regret, because {row.regret_note}")
    elif row.bound_note:
        notes.append(f"no bound, because {row.bound_note}")
    if row.regret_gap > _WORRYING_GAP * max(abs(row.regret), 1):
        notes.append(f"the true regret may be up to {row.regret_gap:.3g} higher")
    return f"{row.learner}: {'; '.join(notes)}." if notes else None
