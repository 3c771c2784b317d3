"""Reads a CSV or LIBSVM file, gzipped or not, into a frame."""

import bisect
import functools
import gzip
import io
import re
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from olo_jax.errors import InputError, unknown

_LIBSVM_ENTRY = re.compile(rb"^\s*[-+]?[\d.]+\s+(qid:\d+\s+)?\d+:[-+.\d]", re.MULTILINE)


class Sheet(NamedTuple):
    frame: pd.DataFrame
    target: str | None  # The column of labels, if the format says which it is.
    remarks: tuple[str, ...] = ()
    first_index: int | None = None  # Of a LIBSVM file: 0 if it uses that index, or else 1.

    def numbers(self, columns: tuple[str, ...] | list[str]) -> np.ndarray:
        """These columns as finite float64 numbers."""
        chosen = pd.concat([self.column(name) for name in columns], axis=1)
        values = chosen.apply(pd.to_numeric, errors="coerce").to_numpy(np.float64)
        if not np.isfinite(values).all():
            row, column = np.argwhere(~np.isfinite(values))[0]
            raise InputError(
                f"row {row + 1}, column {columns[column]!r}: {str(chosen.iat[row, column])!r} "
                "is not a finite number. Mend it, or leave it out with `columns`."
            )
        return values

    def column(self, name: str) -> pd.Series:
        if name not in self.frame:
            raise unknown("column", name, self.frame.columns)
        if (missing := self.frame[name].isna()).any():
            raise InputError(f"row {missing.argmax() + 1}, column {name!r}: the value is missing.")
        return self.frame[name]


def read_sheet(path: Path) -> Sheet:
    try:
        status = path.stat()
        return _read(path.resolve(), status.st_mtime_ns, status.st_size)
    except FileNotFoundError:
        raise InputError("there is no such file. Paths in a config are relative to it.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot be read: {error}.") from None


# A sweep over a stream's keys constructs it many times.
@functools.lru_cache(maxsize=4)
def _read(path: Path, modified: int, size: int) -> Sheet:
    content = path.read_bytes()
    if content.startswith(b"\x1f\x8b"):
        content = gzip.decompress(content)
    try:
        return _libsvm(content) if _LIBSVM_ENTRY.search(content[:65536]) else _csv(content)
    except ValueError as error:
        raise InputError(f"cannot be parsed: {str(error).strip()}") from None


def _libsvm(content: bytes) -> Sheet:
    from sklearn.datasets import load_svmlight_file  # Slow to import.

    def parse(text: bytes) -> Any:
        return load_svmlight_file(io.BytesIO(text), zero_based=True)

    def fails(count: int) -> bool:
        try:
            parse(b"\n".join(lines[:count]))
        except ValueError:
            return True
        return False

    try:
        features, labels = parse(content)
    except ValueError as error:  # It does not say where, so search for the shortest bad prefix.
        lines = content.splitlines()
        line = bisect.bisect_left(range(len(lines)), True, key=fails)
        raise ValueError(f"line {line}: {error}") from None
    first = int(features.nnz > 0 and features.indices.min() > 0)
    return _numbered(features[:, first:].toarray(), labels, first)


def _numbered(features: np.ndarray, labels: Any, first_index: int) -> Sheet:
    frame = pd.DataFrame(features).rename(columns=lambda i: str(i + 1))
    return Sheet(frame.assign(label=labels), "label", first_index=first_index)


def align_columns(one: Sheet, other: Sheet) -> tuple[Sheet, Sheet]:
    """Two LIBSVM sheets with the same columns. Other sheets are matched by name as they are.

    If only one file uses the index 0, the other may count from 1 or may just lack that feature.
    The reading is chosen under which the columns of the two are filled more nearly equally often.
    """
    if one.first_index is None or other.first_index is None:
        return one, other
    sheets = (one, other)
    features = [sheet.frame.drop(columns="label").to_numpy() for sheet in sheets]

    def padded(rows: list[np.ndarray], shifts: list[Any]) -> list[np.ndarray]:
        width = max(x.shape[1] + shift for x, shift in zip(rows, shifts, strict=True))
        return [
            np.pad(x, [(0, 0), (shift, width - shift - x.shape[1])])
            for x, shift in zip(rows, shifts, strict=True)
        ]

    shifts: list[Any] = [0, 0]
    remarks: tuple[str, ...] = ()
    if one.first_index != other.first_index:
        filled = [(x != 0).mean(0, keepdims=True) for x in features]
        readings = [[one.first_index, other.first_index], shifts]
        shifts = min(readings, key=lambda s: np.abs(np.subtract(*padded(filled, s))).sum())
        counts = "0 too" if any(shifts) else "1"
        remarks = (f"one file uses the index 0, and the other is taken to count from {counts}",)
    first, second = (
        _numbered(x, sheet.frame["label"], 1)._replace(remarks=remarks)
        for x, sheet in zip(padded(features, shifts), sheets, strict=True)
    )
    return first, second


def _csv(content: bytes) -> Sheet:
    # Two rows, so that a second row longer than the header is an error and not taken for an index.
    first = pd.read_csv(io.BytesIO(content), header=None, nrows=2, dtype=str).iloc[0]
    named = pd.to_numeric(first, errors="coerce").isna().any()
    frame = pd.read_csv(io.BytesIO(content), header=0 if named else None)
    if frame.empty:
        raise ValueError("it has no rows.")
    if named:
        return Sheet(frame, None)
    return Sheet(
        frame.rename(columns=lambda i: str(i + 1)),
        None,
        ("no header: the columns are named 1, 2, ...",),
    )
