import sys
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
    from olo_jax.report import to_frame
    from olo_jax.sweeps import load

    to_frame(load(folder), all_rounds=all_rounds).to_csv(
        sys.stdout, index=False, lineterminator="\n"
    )
