"""The manual's examples run."""

import doctest
import re
from pathlib import Path

import numpy as np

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
    np.testing.assert_allclose(names["stream"].probabilities(), names["probabilities"], atol=1e-5)
    assert names["prediction"].label == "whistle"
    assert [record.name for record in names["model"].history] == ["coarse", "fine"]


def test_every_link_leads_to_a_page_and_a_heading():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / name if name else page
            assert target.is_file(), (page.name, name)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
                assert anchor in anchors, (page.name, name, anchor)


def test_the_docstrings_examples():
    assert doctest.testmod(waveforms) == (0, 4)
