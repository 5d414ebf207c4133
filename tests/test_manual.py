"""The manual's examples run."""

import doctest
import re
from pathlib import Path

import fastasc
from fastasc.frontend import waveforms
from tests.sounds import write_classes

ROOT = Path(__file__).parents[1]


def run_examples(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    names = {}
    exec("\n".join(blocks), names)
    return names


def test_the_readmes_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_classes(tmp_path / "sounds", clips=2, seconds=0.1)
    write_classes(tmp_path / "recordings", clips=1)
    assert run_examples("README.md")["prediction"].label == "whistle"


def test_the_python_pages_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run_examples("docs/python.md")
    assert isinstance(names["report"], fastasc.Report) and names["frames"].shape == (101, 40)
    assert [record.name for record in names["model"].history] == ["coarse", "fine"]


def test_the_docstrings_examples():
    assert doctest.testmod(waveforms) == (0, 3)
