"""The streams that a config names to read stored data."""

from dataclasses import KW_ONLY
from pathlib import Path
from typing import Any

import numpy as np

from olo_jax.core import fields
from olo_jax.errors import InputError, within
from olo_jax.readers.files import Sheet, read_sheet
from olo_jax.streams.replay import ReplayedExamples, ReplayedGradients, ReplayedRelatives, as_rows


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
    intercept: bool = fields.flag(False)
    standardize: bool = fields.flag(False)

    def from_sheet(self, sheet: Sheet) -> tuple[Any, tuple[str, ...]]:
        target, remarks = self.target or sheet.target, sheet.remarks
        if target is None:
            raise InputError(
                f"target is missing. Name the column of labels: {', '.join(sheet.frame)}."
            )
        labels = sheet.column(target).to_numpy()
        columns = self.columns or [name for name in sheet.frame if name != target]
        if not columns:
            raise InputError(f"there is no column of features beside {target!r}.")
        features = sheet.numbers(columns)
        if self.standardize:
            spread = np.where(np.ptp(features, axis=0) > 0, features.std(0), 1)
            features = (features - features.mean(0)) / spread
            remarks += ("features are standardized over all rows, which looks ahead",)
        if self.intercept:
            features = np.column_stack([features, np.ones(len(features))])
        table, about_labels = self.examples(features, labels)
        return table, remarks + about_labels


class Table(_Tabular, kind="table"):
    """A linear model's loss on the rows of a file. The columns beside `target` are features."""

    path: Path = fields.path()

    def load(self) -> tuple[Any, tuple[str, ...]]:
        with within(self.path):
            return self.from_sheet(read_sheet(self.path))


class Dataset(_Tabular, kind="dataset"):
    """A linear model's loss on one of the data sets that come with scikit-learn."""

    name: str = fields.choice(["breast_cancer", "diabetes", "digits", "iris", "wine"])

    def load(self) -> tuple[Any, tuple[str, ...]]:
        from sklearn import datasets  # Slow to import, and most configs do without it.

        frame = getattr(datasets, f"load_{self.name}")(as_frame=True).frame
        return self.from_sheet(Sheet(frame, "target"))
