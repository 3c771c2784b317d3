"""`configs/burkholder_matrix.toml`: a 50 x 50 matrix, 8 seeds, 2,000 rounds, with certified regret.

The first call includes compilation. A call is long, so `--repeats 1` is enough.
"""

from pathlib import Path

import olo_jax as olo
from benchmarks.timing import Workload

CONFIG = Path(__file__).parents[1] / "configs" / "burkholder_matrix.toml"


def workloads():
    contestants = {"olo": lambda: olo.run(CONFIG)["matrix"].regret.values}
    yield Workload("Matrix completion", 8 * 2000, contestants)
