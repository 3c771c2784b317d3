from collections.abc import Callable
from typing import Any

from jax import Array

from olo_jax import costs
from olo_jax.core import Cost, Stream, fields


class Custom(Stream):
    """Your own cost, `cost(w, example)`, on examples from `sample(key, t)`.

    JAX differentiates the cost. Say `convex=True` if it is convex in w: bounds and regret against
    the best point rely on your word.
    """

    cost: Callable[[Array, Any], Array] = fields.static()
    sample: Callable[[Array, Array], Any] = fields.static()
    dim: int = fields.count()
    convex: bool = fields.flag(False)

    def draw(self, key: Array, t: Array) -> tuple[None, Cost]:
        return None, costs.Function(self.cost, self.sample(key, t), self.convex)
