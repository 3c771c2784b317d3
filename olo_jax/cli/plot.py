from pathlib import Path
from typing import Annotated

import typer

from olo_jax.cli.reporting import Formats, overhearing, report
from olo_jax.cli.startup import importing


def plot(
    folder: Annotated[Path, typer.Argument(help="A folder of results.")], formats: Formats = None
) -> None:
    """Write the report and its figures again, from stored results."""
    with importing():
        from olo_jax.sweeps import load

    with overhearing() as warnings:
        results = load(folder)
    report(results, folder.parent if folder.is_file() else folder, formats, passing=warnings)
