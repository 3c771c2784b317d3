from pathlib import Path
from typing import Annotated

import typer


def export(
    folder: Annotated[Path, typer.Argument(help="A folder that `olo run` wrote.")],
    all_rounds: Annotated[
        bool, typer.Option("--all-rounds", help="A row for every checkpoint.")
    ] = False,
) -> None:
    """Print the results as CSV: a row for each run, at its last round."""
    from olo_jax.report.csv_text import csv_text
    from olo_jax.report.export import frames
    from olo_jax.sweeps import load

    for number, frame in enumerate(frames(load(folder), all_rounds=all_rounds)):
        typer.echo(csv_text(frame, header=number == 0).encode(), nl=False)  # UTF-8 in any locale.
