import base64
import html.parser
import json
import warnings

import pytest

from olo_jax.errors import ResultWarning
from olo_jax.report.contents import tables_of
from olo_jax.report.folder import write_report
from olo_jax.sweeps import store
from tests.report.results import dataset, spoiled

MARKUP = '</pre></td><script>alert("&amp;")</script><img src=x>'


class Page(html.parser.HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed((folder / "report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


def stored(*datasets, config="rounds = 1000", experiment="one"):
    return store.gather({d.attrs["learner"]: d for d in datasets}, experiment, config)


def small(name="ogd", steps=(1.0,)):
    return dataset(name, dims=[4], steps=steps)


def write(results, folder, warnings=(), formats=()):
    return write_report(results, folder, tables_of(results), warnings, formats)


def files(folder):
    return {file.name for file in folder.iterdir()} - {".report.json", "report.html"}


def test_the_page_holds_everything_and_users_text_stays_text(tmp_path):
    runs = small(f"name {MARKUP}").assign_attrs(remarks=f"remark {MARKUP}\x1b")
    results = stored(runs, config=f"# {MARKUP}\r\nrounds = 1")
    write(results, tmp_path, [f"warning {MARKUP}"])
    page, [table] = Page(tmp_path), tables_of(results)
    cells = {cell for column in table.columns.values() for cell in column} - {""}
    others = [f"remark {MARKUP}\\x1b", f"warning {MARKUP}", f"# {MARKUP}\nrounds = 1"]
    assert {f"name {MARKUP}", *cells, *table.notes, *others} <= set(page.texts)
    assert f"jax {json.loads(results.attrs['versions'])['jax']}" in "".join(page.texts)
    assert not {"script", "link", "a"} & {tag for tag, _ in page.tags}
    [source] = (attributes["src"] for _, attributes in page.tags if "src" in attributes)
    embedded = base64.b64decode(source.removeprefix("data:image/png;base64,"))
    assert embedded == (tmp_path / "regret.png").read_bytes()


def test_a_report_replaces_the_files_of_the_last_one_and_no_others(tmp_path):
    mine = {"regret_by_hand.png", "risk.png"}
    for name in mine:
        (tmp_path / name).write_text("mine")
    write(stored(small(steps=[0.1, 1.0])), tmp_path, formats=["svg"])
    assert "regret_by_step_size.scale.svg" in files(tmp_path)
    write(stored(small("second"), experiment="two"), tmp_path)
    assert files(tmp_path) == {"regret.png", "regret.svg", *mine}
    assert "second" in (tmp_path / "regret.svg").read_text()

    write(stored(spoiled(small(), "missing")), tmp_path)
    assert files(tmp_path) == mine
    assert "No run has finished." in Page(tmp_path).texts


@pytest.mark.parametrize("record", ["", "[]", '{"files": ["../a.png"], "warnings": {}}'])
def test_a_damaged_record_removes_nothing(record, tmp_path):
    (out := tmp_path / "out").mkdir()
    (out / ".report.json").write_text(record)
    (tmp_path / "a.png").write_text("mine")
    assert write(stored(spoiled(small(), "missing")), out) == [out / "report.html"]
    assert (tmp_path / "a.png").exists()


def test_a_runs_warnings_last_and_those_of_a_folder_pass(olo_command, tmp_path, monkeypatch):
    def warning(message, results):
        def call(*_, **__):
            if message:
                warnings.warn(message, ResultWarning, stacklevel=1)
            return results

        return call

    first, second = (stored(spoiled(small(), "missing"), experiment=name) for name in "ab")
    monkeypatch.setattr("olo_jax.config.api.run", warning("from the run", first))
    assert olo_command("run", "a.toml", "--out", tmp_path).err.count("from the run") == 1
    for passing in ("unfinished", ""):
        monkeypatch.setattr("olo_jax.sweeps.load", warning(passing, first))
        assert olo_command("plot", tmp_path).err.count("warning: from the run") == 1
        assert "from the run" in Page(tmp_path).texts
        assert ("unfinished" in Page(tmp_path).texts) == bool(passing)
    monkeypatch.setattr("olo_jax.config.api.run", warning("", second))
    assert olo_command("run", "b.toml", "--out", tmp_path, "--force").code == 0
    assert "Warnings" not in Page(tmp_path).texts
