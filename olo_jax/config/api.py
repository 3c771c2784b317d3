import os
from pathlib import Path

import xarray as xr

from olo_jax.config.experiment import read_experiment
from olo_jax.sweeps import store
from olo_jax.sweeps.execute import execute


def run(
    config: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str] | None = None,
    force: bool = False,
    progress: bool = False,
) -> xr.DataTree:
    """Runs the experiment in a TOML file, and returns a tree with a node for each learner.

    Args:
        config: The file's path.
        out: A folder to write `results.nc` to. Without it, nothing is written.
        force: Whether to replace the results of another experiment in `out`.
        progress: Whether to show a progress bar on standard error.
    """
    experiment = read_experiment(Path(config))
    fingerprint = store.fingerprint(experiment.plans)
    if out is not None:
        store.claim(Path(out), fingerprint, force=force)
    results = store.gather(
        execute(experiment.plans, progress=progress), fingerprint, experiment.text
    )
    if out is not None:
        store.save(results, Path(out))
    return results
