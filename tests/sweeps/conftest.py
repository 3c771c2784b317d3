"""One experiment for the tests that stop, split or spread a sweep, and its plain result."""

import os
import subprocess
import sys
import time

import pytest
import xarray as xr

import olo_jax as olo

CONFIG = """
rounds = 20000
seeds = 24
checkpoints = 4
record = ["iterates"]
stream = { kind = "linear", dim = 3, mean = 0.1 }

[[learner]]
name = "1/t"
kind = "ogd"
domain = "ball"
step_size = { logspace = [0.001, 1, 64] }
"""


class Experiment:
    chunks = 24  # With `flags`.
    flags = ("--chunk-runs", 64)

    def __init__(self, folder):
        self.config, self._cache = folder / "experiment.toml", folder
        self.config.write_text(CONFIG)
        self.plain = olo.run(self.config)

    def start(self, out, *flags, code="", **environment):
        """`olo run` in a process of its own, which runs `code` first."""
        script = f"{code}\nfrom olo_jax.cli import main\nmain()"
        arguments = map(str, ["run", self.config, "--out", out, *self.flags, *flags])
        return subprocess.Popen(
            [sys.executable, "-c", script, *arguments],
            env=os.environ | {"XDG_CACHE_HOME": str(self._cache)} | environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )

    def wait_for_chunks(self, process, out, count):
        while len(list(out.glob("*/*.npz"))) < count:
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.002)

    def check(self, out):
        """Bit for bit."""
        xr.testing.assert_identical(olo.load(out), self.plain)


@pytest.fixture(scope="session")
def experiment(tmp_path_factory):
    return Experiment(tmp_path_factory.mktemp("experiment"))
