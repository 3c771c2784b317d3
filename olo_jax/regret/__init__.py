"""The best fixed point in hindsight, for each prefix of a stream, with a certificate."""

from olo_jax.regret.certificates import Best
from olo_jax.regret.hindsight import NoComparator, best_by_replay, best_for_quadratic

__all__ = ["Best", "NoComparator", "best_by_replay", "best_for_quadratic"]
