"""The devices of this machine."""

import contextlib
import os
from pathlib import Path
from typing import Any, NamedTuple

import jax
import psutil

from olo_jax.errors import InputError

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class Hardware(NamedTuple):
    """What one process computes with."""

    platform: str
    devices: int  # A chunk is sharded over all of them.
    threads: int  # The chunks that are under way at once.
    memory: int  # Bytes for those chunks together.


def detect(device: str) -> Hardware:
    """The hardware for "cpu", "gpu", or "auto": whatever JAX prefers."""
    try:
        devices = jax.local_devices(backend=None if device == "auto" else device)
    except RuntimeError:
        raise InputError(
            f"JAX sees no {device.upper()} here. For an NVIDIA card, install its plugin with "
            '`pip install "jax[cuda13]"`, and check that `nvidia-smi` shows the card and that '
            "JAX_PLATFORMS does not hide it. Or leave the choice of device to JAX."
        ) from None
    platform, memory = devices[0].platform, host_memory()
    if platform == "cpu":
        return Hardware(platform, len(devices), max(cores() // len(devices), 1), memory // 2)
    on_cards = sum((card.memory_stats() or {}).get("bytes_limit", memory) for card in devices)
    # With two threads, one chunk is fetched and judged while the next one runs.
    return Hardware(platform, len(devices), 2, min(on_cards, memory) // 2)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def host_memory() -> int:
    """The machine's memory in bytes, or its container's limit if that is less."""
    limits = [psutil.virtual_memory().total]
    for file in _CGROUP_LIMITS:
        with contextlib.suppress(OSError, ValueError):  # No such file, or no limit in it.
            limits.append(int(Path(file).read_text()))
    return min(limits)


def on_host() -> contextlib.AbstractContextManager[Any]:
    """For small or branching work in float64, which a GPU does badly."""
    try:
        return jax.default_device(jax.local_devices(backend="cpu")[0])
    except RuntimeError:  # JAX_PLATFORMS leaves the CPU out.
        return contextlib.nullcontext()
