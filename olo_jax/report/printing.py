"""Tables in a terminal."""

import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import rich.box
import rich.console
import rich.table

from olo_jax.report.tables import Table, filled, printable


def print_tables(tables: Iterable[Table]) -> None:
    for number, table in enumerate(tables):
        print("\n" * bool(number) + printable(table.title))
        if table.columns:
            print_table(table.columns, text=table.text)
        if table.notes:
            print("", *map(printable, table.notes), sep="\n")


def print_table(columns: Mapping[str, Sequence[str]], *, text: Collection[str]) -> None:
    """The columns named in `text` may wrap. The others are numbers, and empty ones are left out."""
    columns = filled(columns)
    table = rich.table.Table(
        box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
    )
    for heading in columns:
        wraps = heading in text
        justify: Any = "left" if wraps else "right"
        table.add_column(printable(heading), justify=justify, no_wrap=not wraps, overflow="fold")
    for cells in zip(*columns.values(), strict=True):
        table.add_row(*map(printable, cells))
    # Names are the user's text, not markup. A pipe has no width to fit.
    width = None if sys.stdout.isatty() else 240
    rich.console.Console(markup=False, emoji=False, highlight=False, width=width).print(table)
