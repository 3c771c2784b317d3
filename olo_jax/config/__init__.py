"""Experiments written in TOML."""

from olo_jax.config.api import run
from olo_jax.config.study import run_schedules
from olo_jax.config.worst_case import run_worst_case

__all__ = ["run", "run_schedules", "run_worst_case"]
