"""Times the contestants of a workload side by side."""

import dataclasses
import time
from collections.abc import Callable, Mapping

import numpy as np


@dataclasses.dataclass(frozen=True)
class Workload:
    """Contestants that do the same job. The first is ours, and the ratios are to it."""

    title: str
    steps: int | None  # None where it is not known in advance.
    contestants: Mapping[str, Callable[[], np.ndarray]]
    # The largest difference between results that counts as the same, relative to their size.
    tolerance: float = 1e-4


def race(workload: Workload, repeats: int) -> list[list[str]]:
    """A table row for each contestant. Turns alternate, so that noise hits all alike."""
    seconds: dict[str, list[float]] = {name: [] for name in workload.contestants}
    results = {}
    for _ in range(1 + repeats):
        for name, contestant in workload.contestants.items():
            time.sleep(0.3)  # JAX frees the last contestant's memory in the background.
            began = time.perf_counter()
            results[name] = np.asarray(contestant())
            seconds[name].append(time.perf_counter() - began)

    ours = next(iter(results))
    rows = []
    for name, (first, *warm) in seconds.items():
        difference = np.abs(results[name] - results[ours]).max() / np.abs(results[ours]).max()
        if not difference <= workload.tolerance:
            raise AssertionError(
                f"{workload.title}: {name} differs from {ours} by {difference:.1e}"
            )
        ratio = np.median(np.divide(warm, seconds[ours][1:]))
        typical = np.median(warm)
        rate = "" if workload.steps is None else f"{workload.steps / typical / 1e6:.3g}"
        rows.append([workload.title, name, f"{typical:.3g}", rate, f"{ratio:.2f}", f"{first:.1f}"])
    return rows
