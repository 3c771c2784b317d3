"""How a run's rounds are cut into loops. No result depends on it, beyond rounding."""

import abc
from collections.abc import Callable
from typing import Any, TypeVar

from jax import Array

Run = TypeVar("Run")
Report = TypeVar("Report")


class Pace(abc.ABC):
    @abc.abstractmethod
    def scan(
        self,
        step: Callable[[Run, Any], Run],
        run: Run,
        draw: Callable[[Array], Any],
        report: Callable[[Run, Array], Report],
        checkpoints: Array,
    ) -> Report:
        """Folds `step` over `draw(0)`, `draw(1)`, ..., and stacks a report at each checkpoint."""
