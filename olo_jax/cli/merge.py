from pathlib import Path
from typing import Annotated

import typer

from olo_jax.cli.reporting import Formats, overhearing, report
from olo_jax.cli.run import Force
from olo_jax.cli.startup import importing


def merge(
    folders: Annotated[list[Path], typer.Argument(help="What `olo run --shard` wrote to.")],
    out: Annotated[
        Path | None, typer.Option(help="The folder for the results. By default, the first one.")
    ] = None,
    force: Force = False,
    formats: Formats = None,
) -> None:
    """Join the shards of a sweep, or name those that are missing."""
    with importing():
        import olo_jax.sweeps

    with overhearing() as warnings:
        results = olo_jax.sweeps.merge(*folders, out=out, force=force)
    report(results, out or folders[0], formats, passing=warnings)
