"""Questions that take several sweeps to answer."""

from olo_jax.studies.pilot import Refined
from olo_jax.studies.schedule_study import compare_schedules
from olo_jax.studies.worst_case.api import find_worst_case

__all__ = ["Refined", "compare_schedules", "find_worst_case"]
