"""Whole commands as a user runs them: first with an empty compilation cache, and then again."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.timing import figure

CONFIGS = Path(__file__).parents[1] / "configs"
UNUSUAL = ("JAX_COMPILATION_CACHE_DIR", "PYTHONDONTWRITEBYTECODE")
COMMANDS = [
    ("run", "quickstart"),
    ("run", "ftl_flip_flop"),
    ("run", "burkholder_matrix"),
    ("schedules", "schedules_softmax"),
]


def seconds(*arguments, cache):
    own = {name: value for name, value in os.environ.items() if name not in UNUSUAL}
    command, began = [sys.executable, "-m", "olo_jax", *arguments], time.perf_counter()
    subprocess.run(command, env=own | {"XDG_CACHE_HOME": cache}, check=True, capture_output=True)
    return figure(time.perf_counter() - began)


def table_of_figures():
    rows = [["Command", "First, s", "Again with `--force`, s"]]
    rows.append(["`olo --help`", *(seconds("--help", cache="") for _ in range(2))])
    for command, name in COMMANDS:
        with tempfile.TemporaryDirectory() as folder:
            arguments = command, CONFIGS / f"{name}.toml", "--out", f"{folder}/out", "--force"
            times = [seconds(*arguments, cache=folder) for _ in range(2)]
        rows.append([f"`olo {command} configs/{name}.toml --out out`", *times])
        print(*rows[-1], file=sys.stderr, flush=True)
    return rows
