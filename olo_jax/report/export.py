import numpy as np
import pandas as pd
import xarray as xr

from olo_jax.report.selection import Results, axes_of, learners_in

_FIRST = ["loss", "regret", "regret_gap", "bound", "status", "bound_kind", "bound_note"]


def to_frame(results: Results, *, all_rounds: bool = False) -> pd.DataFrame:
    """A row for each run at its last round or, with `all_rounds`, at every checkpoint."""
    datasets = learners_in(results)
    frame = pd.concat(
        [_rows(dataset, all_rounds).assign(learner=name) for name, dataset in datasets.items()],
        ignore_index=True,
    )
    paths = dict.fromkeys(path for dataset in datasets.values() for path in axes_of(dataset))
    first = ["learner", *paths, "seed", "round", *_FIRST]
    return frame[first + [name for name in frame if name not in first]]


def _rows(dataset: xr.Dataset, all_rounds: bool) -> pd.DataFrame:
    rounds, last = dataset["round"], dataset["last_round"]
    dims = dataset["loss"].dims
    wanted = (rounds <= last if all_rounds else rounds == last).broadcast_like(dataset["loss"])
    index = np.nonzero(wanted.transpose(*dims).values)
    # Nullable types keep a count whole where another learner has no such axis.
    columns = {dim: pd.array(dataset[dim].values[i]) for dim, i in zip(dims, index, strict=True)}
    for name, variable in dataset.data_vars.items():
        values = variable.transpose(*dims, ...).values[index]
        for entry in np.ndindex(values.shape[1:]):
            columns["_".join(map(str, (name, *entry)))] = values[:, *entry]
    return pd.DataFrame(columns)
