from olo_jax.domains import Ball
from olo_jax.learners import Optax
from olo_jax.schedules import Power
from tests.learners.contract import Case

CASES = [
    Case(
        Optax("adamw", {"learning_rate": Power()}, Ball()),
        {"hyper.learning_rate.scale": [0.05, 0.3]},
        bound=None,
    ),
]
