from pathlib import Path

import pytest

from olo_jax.config.experiment import read_experiment
from olo_jax.config.study import read_study

CONFIGS = sorted((Path(__file__).parents[2] / "configs").glob("*.toml"))


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.stem)
def test_every_shipped_experiment_makes_a_plan(path):
    if path.stem.startswith("schedules"):
        assert read_study(path)[0].fingerprint()
    else:
        assert all(plan.steps for plan in read_experiment(path).plans.values())
