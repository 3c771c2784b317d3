"""Tables and notes in a terminal."""

import math
import re
import sys
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from olo_jax.report.selection import Results, learners_in

# Control codes, and the marks that turn the direction of writing. A line break is harmless.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Users' text with what a terminal would obey spelled out, such as `\\x1b`."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def print_remarks(results: Results) -> None:
    remarks = (r for d in learners_in(results).values() for r in d.attrs["remarks"].splitlines())
    for remark in dict.fromkeys(remarks):
        print(f"note: {printable(remark)}", file=sys.stderr)


def print_table(columns: Mapping[str, Sequence[str]], *, text: Collection[str]) -> None:
    """The columns named in `text` may wrap. The others are numbers, and empty ones are left out."""
    columns = {heading: cells for heading, cells in columns.items() if any(cells)}
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in columns:
        wraps = heading in text
        justify: Any = "left" if wraps else "right"
        table.add_column(printable(heading), justify=justify, no_wrap=not wraps, overflow="fold")
    for cells in zip(*columns.values(), strict=True):
        table.add_row(*map(printable, cells))
    # Names are the user's text, not markup. A pipe has no width to fit.
    width = None if sys.stdout.isatty() else 240
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)


def spell_number(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.5g}"


def spell_interval(mean: float, margin: float) -> str:
    return spell_number(mean) + ("" if math.isnan(margin) else f" ± {float(f'{margin:.2g}'):g}")
