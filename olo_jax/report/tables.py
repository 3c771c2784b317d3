"""Tables as data, for the terminal and the page alike."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

# Control codes, and the marks that turn the direction of writing. A line break is harmless.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class Table(NamedTuple):
    title: str
    columns: Mapping[str, Sequence[str]]
    text: Collection[str] = ()  # The columns that may wrap. The others are numbers.
    notes: Sequence[str] = ()


def filled(columns: Mapping[str, Sequence[str]]) -> dict[str, Sequence[str]]:
    return {heading: cells for heading, cells in columns.items() if any(cells)}


def printable(text: str) -> str:
    """Users' text with what a terminal would obey spelled out, such as `\\x1b`."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def spell_number(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.5g}"


def spell_interval(mean: float, margin: float) -> str:
    return spell_number(mean) + ("" if math.isnan(margin) else f" ± {float(f'{margin:.2g}'):g}")
