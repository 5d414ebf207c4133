"""The manual's examples run."""

import doctest
import re
from pathlib import Path

import click
import numpy as np
import pytest

import fastasc
from fastasc.cli.main import main
from fastasc.frontend import waveforms
from tests.sounds import write_classes

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def run_examples(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    names = {}
    exec("\n".join(blocks), names)
    return names


def test_the_readmes_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_classes(tmp_path / "sounds", clips=2, seconds=0.1)
    write_classes(tmp_path / "recordings", clips=1)
    names = run_examples("README.md")
    assert names["prediction"].label == "whistle" and names["frames"].shape == (51, 40)


def test_the_python_pages_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run_examples("docs/python.md")
    assert isinstance(names["report"], fastasc.Report) and names["frames"].shape == (101, 40)
    np.testing.assert_allclose(names["stream"].probabilities(), names["probabilities"], atol=1e-5)
    assert names["prediction"].label == "whistle"
    assert [record.name for record in names["model"].history] == ["coarse", "fine"]


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8").lower(), re.MULTILINE)
    return ["", *(re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_page_and_a_heading(page):
    for name, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.is_file() and (not anchor or anchor in anchors_of(target)), (name, anchor)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_option_that_a_page_names_exists(page):
    context, text = click.Context(main), page.read_text("utf-8").replace("\\\n", "")
    for name, rest in re.findall(r"(?m)(?:^|`|\| )fastasc ([a-z]+)([^`#|\n]*)", text):
        if command := main.get_command(context, name):  # or else it begins a sentence
            known = {option for param in command.get_params(context) for option in param.opts}
            assert {*re.findall(r" (--?[a-z][\w-]*)", rest)} <= known, (name, rest)


def test_the_docstrings_examples():
    failed, attempted = doctest.testmod(waveforms)
    assert attempted and not failed


def test_the_events_pages_example():
    names = run_examples("docs/events.md")
    assert [round(event.start, 1) for event in names["events"]] == [1, 4, 7]
    assert names["heard"] == names["events"]


def test_the_backbones_pages_example(tmp_path, monkeypatch):
    pytest.importorskip("onnxruntime")
    from tests.backbones import write_backbone

    monkeypatch.chdir(tmp_path)
    write_classes(tmp_path / "sounds", clips=2, seconds=0.3)
    write_backbone(tmp_path / "yamnet.onnx")
    assert run_examples("docs/backbones.md")["model"].front_end.sample_rate == 16000
