"""Logged gradient norms, as a schedule."""

import os
from pathlib import Path
from typing import Any

from olo_jax.errors import InputError, within
from olo_jax.readers.files import read_sheet
from olo_jax.readers.names import listed
from olo_jax.readers.reading import Reading
from olo_jax.schedules import Tabulated
from olo_jax.schedules.planning import refined


def refine(
    grad_norms: Any, *, adam_like: bool = False, column: str | None = None, **reading: Any
) -> Tabulated:
    """A schedule with a peak of 1, from the gradient norms of an earlier run.

    The norms are median-filtered over a tenth of the run, giving G_t. With v_t = 1 / G_t^2, the
    step is proportional to `v_t (v_(t+1) + ... + v_T)`, so constant norms give linear decay. The
    schedule stretches to any horizon. Tune its scale anew. It warns if the norms collapse.

    Args:
        grad_norms: A norm for each round, a row of them for each seed, or the path of a file.
        adam_like: For methods like Adam, give l1 norms and set this, to use v_t = 1 / G_t.
        column: The file's column of norms, if it has several columns.
        reading: Keys for a file that leaves a doubt, such as `separator` or `decimal`.
    """
    if not isinstance(grad_norms, str | os.PathLike):
        return refined(grad_norms, adam_like=adam_like)
    with within(grad_norms):
        sheet = read_sheet(Path(grad_norms), Reading(**reading))
        columns = list(sheet.frame) if column is None else [sheet.name(str(column))]
        if len(columns) > 1:
            raise InputError(f"say which `column` holds the norms: {listed(columns)}.")
        return refined(sheet.numbers(columns)[:, 0], adam_like=adam_like)
