"""`results.nc`: a netCDF-4 file with a group for each learner."""

import hashlib
import importlib.metadata
import json
import os
import platform
import urllib.parse
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from olo_jax.errors import InputError
from olo_jax.sweeps.plan import Plan
from olo_jax.sweeps.results import text_variable
from olo_jax.version import __version__

FORMAT_VERSION = 1
FILE_NAME = "results.nc"


def fingerprint(plans: Mapping[str, Plan]) -> str:
    """Changes with anything that the results depend on, the data included."""
    described = json.dumps([(name, plan.describe()) for name, plan in plans.items()])
    return hashlib.sha256(described.encode()).hexdigest()


def gather(datasets: Mapping[str, xr.Dataset], experiment: str, config_text: str) -> xr.DataTree:
    """A tree with a node for each learner, and what is needed to run them again."""
    versions = {
        name: importlib.metadata.version(name) for name in ("jax", "jaxlib", "numpy", "optax")
    }
    versions |= {"olo_jax": __version__, "python": platform.python_version()}
    attributes = {
        "format_version": FORMAT_VERSION,
        "fingerprint": experiment,
        "config": config_text,
        "versions": json.dumps(versions),
    }
    nodes = {_node_name(name): dataset for name, dataset in datasets.items()}
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attributes), **nodes})


def _node_name(name: str) -> str:
    """Percent-escapes what a path in a tree would misread."""
    escaped = urllib.parse.quote(name, safe=" ()[]=,+")
    return escaped.replace(".", "%2E") if not escaped.strip(".") else escaped


def claim(folder: Path, experiment: str, *, force: bool) -> None:
    """Makes sure, before any work, that results can go to `folder` and destroy no others."""
    file = folder / FILE_NAME
    if file.exists() and not force and _fingerprint_in(file) != experiment:
        raise InputError(
            f"{folder} holds other results. Choose another folder, or replace them with --force "
            "(force=True in Python)."
        )
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}.") from None
    if not os.access(folder, os.W_OK) or file.is_dir():
        raise InputError(f"cannot write {file}. Choose another folder.")


def _fingerprint_in(file: Path) -> str | None:
    try:
        with xr.open_dataset(file, engine="h5netcdf") as root:
            return root.attrs.get("fingerprint")
    except (OSError, ValueError):
        return None


def save(results: xr.DataTree, folder: Path) -> None:
    """Writes beside the old file and then renames, so a failure leaves the old one whole."""
    partial = folder / f".{FILE_NAME}.{os.getpid()}.partial"
    try:
        results.map_over_datasets(_encode).to_netcdf(partial, engine="h5netcdf")
        partial.replace(folder / FILE_NAME)
    finally:
        partial.unlink(missing_ok=True)


def load(folder: str | os.PathLike[str]) -> xr.DataTree:
    """The results that `run` stored in `folder`, with a node for each learner."""
    file = Path(folder) if Path(folder).is_file() else Path(folder) / FILE_NAME
    if not file.is_file():
        raise InputError(f"{file} does not exist. Give the folder that `olo run` wrote to.")
    try:
        with xr.open_datatree(file, engine="h5netcdf") as stored:
            results = stored.load()
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise InputError(f"{file} is damaged, or is not a results file: {error}") from None
    version = results.attrs.get("format_version")
    if version is None:
        raise InputError(f"{file} was not written by olo: it has no format version.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{file} has format {version}, and this olo reads up to {FORMAT_VERSION}. "
            "Upgrade olo_jax."
        )
    return results.map_over_datasets(_decode)


def _encode(dataset: xr.Dataset) -> xr.Dataset:
    """Text as small integers with a `labels` attribute: far smaller and faster than strings."""
    encoded = {}
    for name, variable in dataset.data_vars.items():
        if variable.dtype == object:
            codes, labels = pd.factorize(variable.values.ravel())
            attributes = {"labels": json.dumps(list(labels))}
            encoded[name] = (
                variable.dims,
                codes.astype(np.int8).reshape(variable.shape),
                attributes,
            )
    return dataset.assign(encoded)


def _decode(dataset: xr.Dataset) -> xr.Dataset:
    return dataset.assign(
        {
            name: text_variable(
                variable.dims, variable.values, json.loads(variable.attrs["labels"])
            )
            for name, variable in dataset.data_vars.items()
            if "labels" in variable.attrs
        }
    )
