"""Gathers the outcomes of chunks into a labelled dataset."""

import json
import math
import threading
import warnings
from typing import Any

import numpy as np
import xarray as xr

from olo_jax.engine.judge import NO_BEST_POINT, Text
from olo_jax.errors import ResultWarning
from olo_jax.sweeps.chunks import Outcome
from olo_jax.sweeps.plan import Plan


def text_variable(dims: Any, codes: np.ndarray, labels: Any) -> xr.Variable:
    """Strings that share a few objects. `fastpath` stops xarray from copying each of them."""
    return xr.Variable(dims, np.array(labels, dtype=object).take(codes), fastpath=True)


class Results:
    """Arrays by (run, checkpoint) that chunks fill from any thread. Text is held as codes."""

    def __init__(self, name: str, plan: Plan) -> None:
        self._name, self._plan = name, plan
        self._shape = (math.prod(plan.shape), len(plan.checkpoints))
        self._arrays: dict[str, np.ndarray] = {}
        self._labels: dict[str, list[str]] = {}
        self._paths: set[str] = set()
        self._lock = threading.Lock()
        self._last_round = np.zeros(self._shape[0], int)
        for group in plan.groups:
            self._last_round[group.row_places[:, None] + group.column_places] = group.rounds

    def add(self, outcome: Outcome) -> None:
        with self._lock:
            self._paths.add(outcome.path)
            for name, values in outcome.variables.items():
                if isinstance(values, Text):
                    values = self._encode(name, values)
                extra = values.shape[3:]
                place: Any = (outcome.places, *map(slice, (outcome.checkpoints, *extra)))
                self._array(name, extra)[place] = values

    def _encode(self, name: str, text: Text) -> np.ndarray:
        labels = self._labels.setdefault(name, ["missing" if name == "status" else ""])
        labels += [label for label in dict.fromkeys(text.labels) if label not in labels]
        return np.array([labels.index(label) for label in text.labels], np.int8).take(text.codes)

    def _array(self, name: str, extra: tuple[int, ...]) -> np.ndarray:
        """The variable's array, grown with NaN if this chunk has more coordinates."""
        if name not in self._arrays:
            blank = np.int8(0) if name in self._labels else np.nan
            self._arrays[name] = np.full(self._shape + extra, blank)
        array = self._arrays[name]
        lacking = [
            (0, max(new - old, 0))
            for new, old in zip(self._shape + extra, array.shape, strict=True)
        ]
        if np.any(lacking):
            self._arrays[name] = np.pad(array, lacking, constant_values=np.nan)
        return self._arrays[name]

    def dataset(self) -> xr.Dataset:
        plan = self._plan
        paths = [axis.path for axis in plan.axes]
        extra = {name: dims for r in plan.options.record for name, dims in r.dims.items()}
        variables = {}
        for name, array in self._arrays.items():
            dims = (*paths, "seed", "round", *extra.get(name, ()))
            array = array.reshape(plan.shape + array.shape[1:])
            is_text = name in self._labels
            variables[name] = (
                text_variable(dims, array, self._labels[name])
                if is_text
                else xr.Variable(dims, array)
            )
        coordinates: dict[str, Any] = {axis.path: axis.coordinate() for axis in plan.axes}
        coordinates |= {"seed": plan.seeds, "round": plan.checkpoints}
        coordinates["last_round"] = (paths, self._last_round.reshape(plan.shape)[..., 0])
        remarks = dict.fromkeys(r for group in plan.groups for r in group.batch.game.stream.remarks)
        attributes = {
            "learner": self._name,
            "precision": plan.options.precision,
            "layout": ", ".join(sorted(self._paths)),
            "config": json.dumps(plan.describe()),
            "remarks": "\n".join(remarks),
        }
        return xr.Dataset(variables, coordinates, attributes)

    def warn(self) -> None:
        """Warns if a run ended with no best point. Early prefixes often have none."""
        labels = self._labels["regret_note"]
        if NO_BEST_POINT not in labels:
            return
        last = np.searchsorted(self._plan.checkpoints, self._last_round)
        notes = self._arrays["regret_note"][np.arange(len(last)), last]
        if count := np.count_nonzero(notes == labels.index(NO_BEST_POINT)):
            warnings.warn(
                f"{self._name}: regret is empty for {count} of {len(last)} runs, because "
                f"{NO_BEST_POINT}. There is none if the classes are separable, even in part. "
                "Name a comparator: a bounded domain such as a ball, or a point.",
                ResultWarning,
                stacklevel=4,
            )
