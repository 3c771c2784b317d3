"""From a game and its axes to labelled results: plan, execute, store."""

from olo_jax.sweeps.api import sweep
from olo_jax.sweeps.folder import load, merge

__all__ = ["load", "merge", "sweep"]
