"""What a sweep can record at its checkpoints, beyond the loss."""

from olo_jax.engine import Recorder
from olo_jax.recorders.certificate import Certificate
from olo_jax.recorders.dynamic import Dynamic
from olo_jax.recorders.grad_norms import GradNorms
from olo_jax.recorders.interval import Interval
from olo_jax.recorders.iterates import Iterates
from olo_jax.recorders.risk import Risk
from olo_jax.recorders.switching import Switching

__all__ = [
    "Certificate",
    "Dynamic",
    "GradNorms",
    "Interval",
    "Iterates",
    "Recorder",
    "Risk",
    "Switching",
]
