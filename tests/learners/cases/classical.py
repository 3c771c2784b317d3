from olo_jax.domains import Ball
from olo_jax.learners import OGD, Hedge
from olo_jax.schedules import Power
from tests.learners.contract import Case, Opponents

STEPS = {"step_size.scale": [0.3, 2]}

CASES = [
    Case(OGD(Power(), Ball()), STEPS),
    Case(Hedge(), STEPS, Opponents(costs="experts")),
]
