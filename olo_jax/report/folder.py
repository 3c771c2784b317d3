"""A report as files: the page, the figures, and a record of what was written."""

import json
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import xarray as xr

from olo_jax.report.contents import drawings_of
from olo_jax.report.page import Picture, page
from olo_jax.report.saving import save_figure
from olo_jax.report.tables import Table

_PAGE_FILE, _RECORD_FILE = "report.html", ".report.json"
_VECTOR_FORMATS = ("pdf", "svg")


class Record(NamedTuple):
    """What a folder's report must remember from one command to the next."""

    files: list[str]  # That the last report wrote, and the next may therefore remove.
    warnings: dict[str, list[str]]  # That computing gave, by the experiment's fingerprint.

    @classmethod
    def of(cls, folder: Path) -> "Record":
        try:
            stored = json.loads((folder / _RECORD_FILE).read_text())
            return cls(list(stored["files"]), dict(stored["warnings"]))
        except (FileNotFoundError, ValueError, TypeError, KeyError):
            return cls([], {})

    def save(self, folder: Path) -> None:
        (folder / _RECORD_FILE).write_text(json.dumps(self._asdict(), indent=2))


def remember_warnings(results: xr.DataTree, folder: Path, warnings: Sequence[str]) -> None:
    record, experiment = Record.of(folder), results.attrs["fingerprint"]
    if warnings:
        record.warnings[experiment] = [*dict.fromkeys([*warnings_of(results, folder), *warnings])]
        record.save(folder)


def warnings_of(results: xr.DataTree, folder: Path) -> list[str]:
    return Record.of(folder).warnings.get(results.attrs["fingerprint"], [])


def write_report(
    results: xr.DataTree,
    folder: Path,
    tables: Sequence[Table],
    warnings: Sequence[str],
    formats: Collection[str],
) -> list[Path]:
    """Replaces the folder's report, and returns its files.

    Figures are in PNG, in `formats`, and in the formats that the folder has, lest those go stale.
    """
    record = Record.of(folder)
    earlier = {file for file in folder.iterdir() if file.name in record.files}
    formats = {*formats, *(file.suffix[1:] for file in earlier)}
    suffixes = ["png", *filter(formats.__contains__, _VECTOR_FORMATS)]
    files, pictures = [], []
    try:
        if results.attrs.get("study") == "schedules":
            from olo_jax.report.ranking_text import save_ranking  # Slow to import.

            files += save_ranking(results, tables, folder)
        for name, caption, figure in drawings_of(results):
            for suffix in suffixes:
                files.append(folder / f"{name}.{suffix}")
                save_figure(figure, files[-1])
            pictures.append(Picture(caption, folder / f"{name}.png"))
        files.append(folder / _PAGE_FILE)
        html = page(folder.resolve().name, results, tables, pictures, warnings)
        files[-1].write_text(html, encoding="utf-8", errors="backslashreplace")
        for file in earlier.difference(files):
            file.unlink()
    finally:  # Even if it is cut short, the next report must know which files are ours.
        names = {file.name for file in [*earlier, *files] if file.is_file()}
        record._replace(files=sorted(names)).save(folder)
    return files
