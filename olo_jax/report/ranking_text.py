"""A study's ranking for people to read: in a terminal, in Markdown and in LaTeX."""

import re
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from olo_jax.report.csv_text import csv_text
from olo_jax.report.printing import print_remarks, print_table, printable, spell_interval
from olo_jax.report.standings import ranking, rules_of
from olo_jax.studies.rules import MEASURES

Columns = dict[str, list[str]]

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "±": r"$\pm$",
}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"}
_LATEX |= {symbol: f"\\{symbol}" for symbol in "&%$#_{}"}


def print_ranking(results: xr.DataTree) -> None:
    print_remarks(results)
    for title, columns in _tables(results).items():
        print(f"\n{printable(title)}")
        print_table(columns, text=("schedule", "verdict"))
    print("", *_notes(results), sep="\n")


def save_ranking(results: xr.DataTree, folder: Path) -> list[Path]:
    """Writes the ranking as CSV, at full precision, and as Markdown and LaTeX."""
    tables, notes = _tables(results), _notes(results)
    texts = {
        "schedules.csv": csv_text(ranking(results)),
        "schedules.md": "\n".join(
            [*(_markdown(*table) for table in tables.items()), *map(_markdown_text, notes), ""]
        ),
        "schedules.tex": "\n".join(_latex(*table, notes) for table in tables.items()),
    }
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")
    return [folder / name for name in texts]


def _tables(results: xr.DataTree) -> dict[str, Columns]:
    tune_by = rules_of(results)["tune_by"]
    groups = ranking(results).groupby(["rounds", "optimizer"], sort=False)
    return {f"{key[1]}, {key[0]} rounds": _columns(frame, tune_by) for key, frame in groups}


def _columns(frame: pd.DataFrame, tune_by: str) -> Columns:
    rows: list[Any] = frame.to_dict("records")
    columns = {
        "rank": [str(row["rank"]) for row in rows],
        "schedule": [row["schedule"] for row in rows],
        "rate": [f"{row['rate']:.3g}" + "*" * row["on_edge"] for row in rows],
        "near": [f"{row['near_high'] / row['near_low']:.0f}x" for row in rows],
    }
    for measure in sorted(frame.columns.intersection(MEASURES), key=lambda name: name != tune_by):
        if frame[measure].notna().any():
            heading = measure.removesuffix("_loss").replace("_", " ")
            columns[heading] = [f"{row[measure]:.4g}" for row in rows]
    columns["difference"] = [
        ""
        if row["verdict"] == "baseline"
        else spell_interval(float(f"{row['difference']:.3g}"), row["difference_margin"])
        for row in rows
    ]
    columns["verdict"] = [row["verdict"] for row in rows]
    columns["failed"] = [f"{row['diverged']}+{row['worse']}" for row in rows]
    return columns


def _notes(results: xr.DataTree) -> list[str]:
    rules, frame = rules_of(results), ranking(results)
    measure, totals = rules["tune_by"].replace("_", " "), frame.sum(numeric_only=True)
    notes = [
        f"Means over {frame['runs'].iloc[0]} seeds, at the rate with the least {measure} on "
        "other seeds.",
        f"difference: in {measure} from the baseline, seed by seed, ± a 95% interval.",
        "rank: 1 for all that tie with the best.",
        f"near: the span of the rates within {rules['near']:.0%} of the best.",
        "failed: runs that diverged + runs that ended worse than they began. In tuning, that was "
        f"{totals['tuning_diverged']:.0f} + {totals['tuning_worse']:.0f} "
        f"of {totals['tuning_runs']:.0f}.",
    ]
    if frame["on_edge"].any():
        notes.append(
            "*: the grid reached its limit with this rate on its edge. "
            "Move rates, or raise most_doublings."
        )
    return notes


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def _markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_~\[\]<>|$&])", r"\\\1", _one_line(text)) + "  "


def _markdown(title: str, columns: Columns) -> str:
    head, *body = (
        f"| {' | '.join(_markdown_text(cell).strip() for cell in row)} |"
        for row in [columns, *zip(*columns.values(), strict=True)]
    )
    return "\n".join(
        [f"### {_markdown_text(title).strip()}", "", head, "|---" * len(columns) + "|", *body, ""]
    )


def _latex(title: str, columns: Columns, notes: list[str]) -> str:
    def escape(text: str) -> str:
        return "".join(_LATEX.get(symbol, symbol) for symbol in _one_line(text))

    head, *body = (
        " & ".join(map(escape, row)) + r" \\"
        for row in [columns, *zip(*columns.values(), strict=True)]
    )
    alignment = "".join("l" if name in ("schedule", "verdict") else "r" for name in columns)
    lines = [
        r"\begin{table}\centering\small",
        rf"\caption{{{escape(' '.join([f'{title}.', *notes]))}}}",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\hline",
        head,
        r"\hline",
        *body,
        r"\hline",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join([*lines, ""])
