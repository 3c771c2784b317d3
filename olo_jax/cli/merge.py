from pathlib import Path
from typing import Annotated

import typer

from olo_jax.cli.plot import write_figures
from olo_jax.cli.run import Force


def merge(
    folders: Annotated[list[Path], typer.Argument(help="What `olo run --shard` wrote to.")],
    out: Annotated[
        Path | None, typer.Option(help="The folder for the results. By default, the first one.")
    ] = None,
    force: Force = False,
) -> None:
    """Join the shards of a sweep, or name those that are missing."""
    import olo_jax.sweeps
    from olo_jax.report.terminal import print_summary

    results = olo_jax.sweeps.merge(*folders, out=out, force=force)
    print_summary(results)
    write_figures(results, out or folders[0])
