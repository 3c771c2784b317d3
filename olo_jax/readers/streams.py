"""The streams that a config names to read stored data."""

import functools
from dataclasses import KW_ONLY
from pathlib import Path
from typing import Any

import numpy as np

from olo_jax.core import fields
from olo_jax.errors import InputError, within
from olo_jax.readers.files import Sheet, align_columns, read_sheet
from olo_jax.streams.examples import ReplayedExamples
from olo_jax.streams.replay import ReplayedGradients, ReplayedRelatives, as_rows


def _name(value: Any) -> str:
    fields.require(isinstance(value, str | int) and not isinstance(value, bool))
    return str(value)


def _names(value: Any) -> tuple[str, ...]:
    fields.require(len(value))
    return (value,) if isinstance(value, str) else tuple(map(_name, value))


_COLUMN = fields.Key("a column's name", _name, static=True)
_COLUMNS = fields.Key("a list of column names", _names, static=True, vector=True)


class Gradients(ReplayedGradients, kind="gradients"):
    """Each row of a file is the gradient of a linear cost, or the experts' losses."""

    path: Path = fields.path()
    columns: tuple[str, ...] | None = _COLUMNS.field(None)

    def load(self) -> tuple[Any, tuple[str, ...]]:
        with within(self.path):
            sheet = read_sheet(self.path)
            return sheet.numbers(self.columns or list(sheet.frame)), sheet.remarks


class Portfolio(ReplayedRelatives, kind="portfolio"):
    """A column for each asset. The cost is `-log <w, r>`, so the final wealth is `exp(-loss)`."""

    path: Path = fields.path()
    values: str = fields.choice(["relatives", "prices"], "relatives")
    columns: tuple[str, ...] | None = _COLUMNS.field(None)

    def load(self) -> tuple[Any, tuple[str, ...]]:
        with within(self.path):
            sheet = read_sheet(self.path)
            rows = as_rows(
                self.values, sheet.numbers(self.columns or list(sheet.frame)), positive=True
            )
            if self.values == "prices":
                return as_rows("relatives", rows[1:] / rows[:-1]), sheet.remarks
            if (typical := np.median(rows)) > 3:
                raise InputError(
                    f"the values are typically {typical:g}, so they look like prices, not "
                    'relatives. Set values = "prices".'
                )
            return rows, sheet.remarks


class _Tabular(ReplayedExamples):
    _: KW_ONLY
    target: str | None = _COLUMN.field(None)
    columns: tuple[str, ...] | None = _COLUMNS.field(None)

    def named_columns(self, sheet: Sheet) -> tuple[list[str], str]:
        """The names of the features, and of the labels."""
        target = self.target or sheet.target
        if target is None:
            raise InputError(
                f"target is missing. Name the column of labels: {', '.join(sheet.frame)}."
            )
        columns = list(self.columns or (name for name in sheet.frame if name != target))
        if not columns:
            raise InputError(f"there is no column of features beside {target!r}.")
        return columns, target


def _examples(sheet: Sheet, columns: list[str], target: str) -> tuple[np.ndarray, np.ndarray]:
    labels = sheet.column(target).to_numpy()  # First, since a misspelt target is read as a feature.
    return sheet.numbers(columns), labels


class Table(_Tabular, kind="table"):
    """A model's loss on the rows of a file. The columns beside `target` are features."""

    path: Path = fields.path()
    held_out_path: Path | None = fields.path(None)

    def load(self) -> tuple[Any, tuple[str, ...]]:
        with within(self.path):
            sheet, other, held_out = read_sheet(self.path), None, None
        if self.held_out_path is not None:
            with within(self.held_out_path):
                sheet, other = align_columns(sheet, read_sheet(self.held_out_path))
        with within(self.path):
            names = self.named_columns(sheet)
            features, labels = _examples(sheet, *names)
        if other is not None:
            with within(self.held_out_path):
                held_out = _examples(other, *names)
        with within(self.path):
            table, remarks = self.examples(features, labels, held_out)
        return table, sheet.remarks + remarks


class Dataset(_Tabular, kind="dataset"):
    """A model's loss on one of the data sets that come with scikit-learn."""

    name: str = fields.choice(["breast_cancer", "diabetes", "digits", "iris", "wine"])

    def load(self) -> tuple[Any, tuple[str, ...]]:
        sheet = _bundled(self.name)
        return self.examples(*_examples(sheet, *self.named_columns(sheet)))


# A sweep over a stream's keys constructs it many times.
@functools.cache
def _bundled(name: str) -> Sheet:
    from sklearn import datasets  # Slow to import, and most configs do without it.

    return Sheet(getattr(datasets, f"load_{name}")(as_frame=True).frame, "target")
