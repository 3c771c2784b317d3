import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    import xarray as xr


def plot(folder: Annotated[Path, typer.Argument(help="A folder of results.")]) -> None:
    """Draw the figures again, from stored results."""
    from olo_jax.sweeps import load

    write_figures(load(folder), folder.parent if folder.is_file() else folder)


def write_figures(results: "xr.DataTree", folder: Path) -> None:
    if results.attrs.get("study") == "worst-case":
        from olo_jax.report.witness_figure import save_worst_case_figure

        files = save_worst_case_figure(results, folder)
    elif "study" in results.attrs:
        from olo_jax.report.ranking_text import save_ranking
        from olo_jax.report.study_figures import save_study_figures

        files = save_ranking(results, folder) + save_study_figures(results, folder)
    else:
        from olo_jax.report.figures import save_figures

        files = save_figures(results, folder)
    for file in files:
        print(f"wrote {file}", file=sys.stderr)
