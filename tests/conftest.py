import os
import textwrap
from pathlib import Path
from typing import NamedTuple

import jax
import pytest

from olo_jax import cli

os.environ["MPLBACKEND"] = "agg"

ROOT = Path(__file__).parents[1]


class Finished(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def public_data():
    """Public data sets that may lie beside the checkout. They are not ours to ship."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are absent")
    return folder


@pytest.fixture
def write(tmp_path):
    def write(text, name="experiment.toml"):
        (tmp_path / name).write_text(textwrap.dedent(text))
        return tmp_path / name

    return write


@pytest.fixture
def olo_command(capsys, monkeypatch):
    """Runs `olo` in this process, without switching on the process-wide compilation cache."""
    for command in (cli.run, cli.schedules, cli.worst_case):
        monkeypatch.setattr(command, "keep_compiled_programs", lambda: None)

    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            cli.main([str(argument) for argument in arguments])
        return Finished(stopped.value.code, *capsys.readouterr())

    return run
