"""The tables and figures that suit each kind of results. Only that kind's code is imported."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import xarray as xr

from olo_jax.report.tables import Table

if TYPE_CHECKING:
    from olo_jax.report.saving import Drawing


def tables_of(results: xr.DataTree) -> list[Table]:
    match results.attrs.get("study"):
        case "schedules":
            from olo_jax.report.ranking_text import ranking_tables as tables
        case "worst-case":
            from olo_jax.report.witness import worst_case_tables as tables
        case _:
            from olo_jax.report.summary_text import summary_tables as tables
    return tables(results)


def drawings_of(results: xr.DataTree) -> Iterator["Drawing"]:
    match results.attrs.get("study"):
        case "schedules":
            from olo_jax.report.study_figures import study_drawings as drawings
        case "worst-case":
            from olo_jax.report.witness_figure import worst_case_drawings as drawings
        case _:
            from olo_jax.report.figures import sweep_drawings as drawings
    return drawings(results)
