"""The summary as `olo run` prints it."""

import math
import sys
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from olo_jax.report.selection import Results, learners_in
from olo_jax.report.summary import summary

_MOST_ROWS = 60
_WORRYING_GAP = 1e-3  # Of the regret.


def print_summary(results: Results) -> None:
    for remark in dict.fromkeys(
        r for d in learners_in(results).values() for r in d.attrs["remarks"].splitlines()
    ):
        print(f"note: {remark}", file=sys.stderr)

    frame = summary(results)
    rows = list(frame.head(_MOST_ROWS).itertuples())
    columns = {
        "learner": [row.learner for row in rows],
        "problem": [row.problem.replace(", ", "\n") for row in rows],
        "best setting": [row.setting.replace(", ", "\n") for row in rows],
        "loss": [_number(row.loss) for row in rows],
        "regret": [_interval(row.regret, row.regret_margin) for row in rows],
        "bound": [
            _number(row.bound) + " (expected)" * (row.bound_kind == "expected") for row in rows
        ],
        "diverged": [f"{row.diverged} of {row.runs}" for row in rows],
    }
    columns = {heading: cells for heading, cells in columns.items() if any(cells)}
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in columns:
        is_text = heading in ("learner", "problem", "best setting")
        table.add_column(
            heading, justify="left" if is_text else "right", no_wrap=not is_text, overflow="fold"
        )
    for cells in zip(*columns.values(), strict=True):
        table.add_row(*cells)
    # Names are the user's text, not markup. A pipe has no width to fit.
    Console(
        markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 240
    ).print(table)

    print("\nMeans over seeds at the last round, ± a 95% interval.")
    if frame["setting"].any():
        print("The best setting is picked on these same seeds, which flatters it.")
    if len(frame) > _MOST_ROWS:
        print(f"{len(frame) - _MOST_ROWS} more rows are not shown. `olo export` has them all.")
    for note in dict.fromkeys(filter(None, map(_footnote, rows))):
        print(note)


def _number(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.5g}"


def _interval(mean: float, margin: float) -> str:
    return _number(mean) + ("" if math.isnan(margin) else f" ± {float(f'{margin:.2g}'):g}")


def _footnote(row: Any) -> str | None:
    notes = []
    if row.regret_note:
        notes.append(f"no regret, because {row.regret_note}")
    elif row.bound_note:
        notes.append(f"no bound, because {row.bound_note}")
    if row.regret_gap > _WORRYING_GAP * max(abs(row.regret), 1):
        notes.append(f"the true regret may be up to {row.regret_gap:.3g} higher")
    return f"{row.learner}: {'; '.join(notes)}." if notes else None
