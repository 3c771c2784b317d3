"""What every command does with its results: print them, and write their report."""

import contextlib
import enum
import shlex
import sys
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from olo_jax.cli.startup import importing
from olo_jax.errors import ResultWarning

if TYPE_CHECKING:
    import xarray as xr

_SMALL = 2**25  # Bytes of results that are read at once. Larger ones are read piece by piece.


class Format(enum.StrEnum):
    PNG = "png"
    PDF = "pdf"
    SVG = "svg"


Formats = Annotated[
    list[Format] | None,
    typer.Option(
        "--format",
        case_sensitive=False,
        show_default=False,
        help="Write the figures in this format, beside PNG. May be repeated.",
    ),
]


def tell(level: str, message: object) -> None:
    from olo_jax.report.tables import printable

    print(f"{level}: {printable(str(message))}", file=sys.stderr)


@contextlib.contextmanager
def overhearing() -> Iterator[list[str]]:
    """Collects the warnings about results. They are still shown as they come."""
    heard, show = list[str](), warnings.showwarning

    def hear(message: Warning | str, *details: Any) -> None:
        if isinstance(message, ResultWarning):
            heard.append(str(message))
        show(message, *details)

    warnings.showwarning = hear  # type: ignore[assignment]
    try:
        yield heard
    finally:
        warnings.showwarning = show


def report(
    results: "xr.DataTree",
    folder: Path,
    formats: Formats,
    *,
    lasting: Sequence[str] = (),
    passing: Sequence[str] = (),
) -> None:
    """`lasting` warnings come from computing the results, and go into every later report of them.
    `passing` ones are about the folder as it is now."""
    with importing():
        from olo_jax.report.contents import tables_of
        from olo_jax.report.folder import remember_warnings, warnings_of, write_report
        from olo_jax.report.printing import print_tables
        from olo_jax.report.selection import remarks_in

    for warning in warnings_of(results, folder):
        if warning not in lasting:
            tell("warning", warning)
    remember_warnings(results, folder, lasting)
    for remark in remarks_in(results):
        tell("note", remark)
    if results.nbytes <= _SMALL:
        results.load()
    print_tables(tables := tables_of(results))
    given = [*passing, *warnings_of(results, folder)]
    files = write_report(results, folder, tables, given, formats or ())
    for file in files:
        print(f"wrote {file}", file=sys.stderr)
    if {".png", ".pdf", ".svg"} & {file.suffix for file in files} == {".png"}:
        command = f"olo plot {shlex.quote(str(folder))} --format pdf --format svg"
        print(f"For a paper: {command}", file=sys.stderr)
