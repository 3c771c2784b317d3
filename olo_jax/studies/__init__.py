"""Questions that take several sweeps to answer."""

from olo_jax.studies.pilot import Refined
from olo_jax.studies.schedule_study import compare_schedules

__all__ = ["Refined", "compare_schedules"]
