"""CSV in which users' text stays text when a spreadsheet opens it."""

from typing import Any

import pandas as pd

_FORMULA_STARTS = ("=", "+", "-", "@")


def csv_text(frame: pd.DataFrame, *, header: bool = True) -> str:
    """At full precision. Text that would be run as a formula gets an apostrophe before it."""
    frame = frame.rename(columns=_inert)
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        if changes := {x: _inert(x) for x in frame[name].dropna().unique() if _inert(x) != x}:
            frame[name] = frame[name].astype(object).replace(changes)
    return frame.to_csv(index=False, header=header, lineterminator="\n")


def _inert(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    cell = cell.replace("\r", "\n")  # The writer would not quote it, and it would end the row.
    return (
        "'" + cell if cell.lstrip().startswith(_FORMULA_STARTS) and not _is_number(cell) else cell
    )


def _is_number(text: str) -> bool:
    """A value on an axis of vectors, such as -1.0, is labelled by its text."""
    return text.lstrip("-").replace(".", "", 1).isdecimal() and text.count("-") == 1
