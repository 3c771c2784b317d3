from olo_jax.domains import Ball
from olo_jax.learners import KT, Optax
from olo_jax.schedules import Power
from tests.learners.contract import Case

WEALTH = {"initial_wealth": [0.1, 2]}

CASES = [
    Case(
        Optax("adamw", {"learning_rate": Power()}, Ball()),
        {"hyper.learning_rate.scale": [0.05, 0.3]},
        bound=None,
    ),
    Case(KT(), WEALTH, comparator=Ball(3.0)),
    Case(KT(per_coordinate=True), WEALTH, comparator=Ball(3.0), name="per_coordinate"),
]
