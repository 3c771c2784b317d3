import os
from pathlib import Path
from typing import Any

import xarray as xr

from olo_jax.config.experiment import read_experiment
from olo_jax.errors import within
from olo_jax.sweeps import store
from olo_jax.sweeps.execute import execute, execute_into, room_in
from olo_jax.sweeps.pools import open_pool
from olo_jax.sweeps.resources import Resources
from olo_jax.sweeps.work import Work


def run(
    config: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str] | None = None,
    force: bool = False,
    progress: bool = False,
    **resources: Any,
) -> xr.DataTree:
    """Runs the experiment in a TOML file, and returns a tree with a node for each learner.

    Args:
        config: The file's path.
        out: A folder to store the results in as they finish. The same call resumes from there.
            Without it, nothing is written.
        force: Whether to replace other results in `out`.
        progress: Whether to show a progress bar on standard error.
        resources: `device`, `memory`, `chunk_runs`, `workers`, `scheduler` or `shard`, as in
            `olo run`. A shard returns only the coordinates: `olo.merge` gives the results.
    """
    where = Resources.of(resources)
    plans, text = read_experiment(Path(config))
    fingerprint = store.fingerprint(plans)
    with within(config):
        if out is None:
            return store.gather(execute(plans, where, progress=progress), fingerprint, text)
        return execute_into(
            Path(out),
            plans,
            where,
            fingerprint=fingerprint,
            config_text=text,
            force=force,
            progress=progress,
        )


def forecast(config: Path, out: Path, **resources: Any) -> dict[str, str]:
    """What `run` would take, found without running or writing anything."""
    where = Resources.of(resources)
    plans = read_experiment(config).plans
    with within(config), open_pool(where) as pool:
        work = Work.of(plans, where, pool.hardware, pool.processes)
        work.check_fits_on_disk(room_in(out))
    return work.forecast()
