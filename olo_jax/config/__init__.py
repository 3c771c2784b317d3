"""Experiments written in TOML."""

from olo_jax.config.api import run
from olo_jax.config.study import run_schedules

__all__ = ["run", "run_schedules"]
