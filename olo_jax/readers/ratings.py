"""Entries of a matrix, such as users' ratings of items, from a file."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jax import Array

from olo_jax.core import Cost, fields
from olo_jax.costs import Loss
from olo_jax.costs.entry import pose_entry
from olo_jax.errors import InputError, within
from olo_jax.readers.files import Sheet, read_sheet
from olo_jax.readers.streams import _COLUMN
from olo_jax.streams.labels import encode_labels
from olo_jax.streams.replay import Replay

_MOST_ENTRIES = 2**24


class _Entries(NamedTuple):
    places: np.ndarray  # In the flattened matrix.
    labels: np.ndarray


class Ratings(Replay, kind="ratings"):
    """Matrix completion on a file with a line for each observed entry: its row, its column and
    its value. By default these are the file's first three columns.

    Rows and columns may have any names, and are numbered in sorted order. `rescale` maps the range
    of the values onto [-1, 1].
    """

    path: Path = fields.path()
    row: str | None = _COLUMN.field(None)
    column: str | None = _COLUMN.field(None)
    value: str | None = _COLUMN.field(None)
    loss: str = fields.choice(["square", "absolute", "logistic", "hinge", "linear"], "square")
    rescale: bool = fields.flag(False)
    shape: Any = fields.derived(static=True)

    def load(self) -> tuple[Any, tuple[str, ...]]:
        with within(self.path):
            sheet = read_sheet(self.path)
            row, column, value = self._names(sheet)
            (rows, height), (columns, width) = _numbered(sheet, row), _numbered(sheet, column)
            if height * width > _MOST_ENTRIES:
                raise InputError(
                    f"the matrix would be {height} by {width}, and points are dense. Keep fewer "
                    f"rows or columns: at most {_MOST_ENTRIES} entries fit."
                )
            labels, about_labels = self._labels(sheet, value)
        self._fill(shape=(height, width))
        about = f"a {height} by {width} matrix: rows {row!r}, columns {column!r}, values {value!r}"
        return _Entries(rows * width + columns, labels), (*sheet.remarks, about, *about_labels)

    def _names(self, sheet: Sheet) -> list[str]:
        """The names that were given, and the file's other columns in order for the rest."""
        given, header = [self.row, self.column, self.value], list(sheet.frame)
        spare = [name for name in header if name not in given]
        names = [name or (spare.pop(0) if spare else "") for name in given]
        if len(set(names) - {""}) < 3:
            raise InputError(
                "row, column and value need three different columns, but the file has: "
                f"{', '.join(header)}."
            )
        unnamed = header == [str(number) for number in range(1, len(header) + 1)]
        if not (self.value or unnamed or np.isnan(pd.to_numeric(names[2], errors="coerce"))):
            raise InputError(
                "the first line looks like an entry. With names as text, the file needs a header, "
                "such as row,column,value."
            )
        return names

    def _labels(self, sheet: Sheet, name: str) -> tuple[np.ndarray, tuple[str, ...]]:
        if Loss.kinds[self.loss].labels == "signs":
            return encode_labels(sheet.column(name).to_numpy(), self.loss)
        values = sheet.numbers([name])[:, 0]
        if not self.rescale:
            return values, ()
        low, high = values.min(), values.max()
        scaled = (2 * values - low - high) / ((high - low) or 1)
        return scaled, (f"values: {low:g} is {scaled.min():g} and {high:g} is {scaled.max():g}",)

    @property
    def dim(self) -> int:
        return self.shape[0] * self.shape[1]

    def draw(self, key: Array, t: Array) -> tuple[Array, Cost]:
        place, label = self.rows_at(t)
        return pose_entry(place, self.shape, Loss.kinds[self.loss](label))


def _numbered(sheet: Sheet, name: str) -> tuple[np.ndarray, int]:
    """The place of each line's name among the sorted names of a column, and their count."""
    names = sheet.column(name)
    if not pd.api.types.is_numeric_dtype(names):
        names = names.astype(str).str.strip()
    places, distinct = pd.factorize(names, sort=True)
    return places.astype(np.int32), len(distinct)
