from pathlib import Path
from typing import Annotated

import typer

from olo_jax.cli.cache import keep_compiled_programs
from olo_jax.cli.plot import write_figures

Config = Annotated[Path, typer.Argument(help="The experiment, in TOML.")]
Out = Annotated[Path, typer.Option(help="The folder for results.nc and the figures.")]
Force = Annotated[bool, typer.Option("--force", help="Replace other results in the folder.")]


def run(config: Config, out: Out, force: Force = False) -> None:
    """Run an experiment and write its results."""
    import olo_jax.config
    from olo_jax.report.terminal import print_summary

    keep_compiled_programs()
    results = olo_jax.config.run(config, out=out, force=force, progress=True)
    print_summary(results)
    write_figures(results, out)
