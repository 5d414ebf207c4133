import tomllib

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import fastasc
from fastasc import LEAF, PARENT, Gmm, InputError, LogMel, Recipe, Stage
from fastasc.cli.main import main
from fastasc.learning.built_in import NAMES
from fastasc.learning.recipe_file import as_toml, from_table
from tests.sounds import weights_of, write_classes

SHORT = """
calibrate = true

[front_end]
bands = 24

[[stages]]
name = "coarse"
heads = { 1 = 1 }
hidden = [32]

[[stages]]
hidden = [32, 8]
learning_rate = 5e-2

[[stages]]
kind = "gmm"
"""


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "mine.toml").write_bytes(text.encode(encoding))
        return fastasc.info(recipe=tmp_path / "mine.toml")

    return read


@pytest.mark.parametrize("text", [SHORT, "\ufeff" + SHORT.replace("\n", "\r\n")])
def test_a_file_needs_only_what_it_changes(read, text):
    stages = [
        Stage("coarse", {PARENT: 1}, hidden=(32,)),
        Stage("stage2", {LEAF: 1}, hidden=(32, 8), learning_rate=0.05),
        Gmm("stage3"),
    ]
    assert read(text) == Recipe(LogMel(bands=24), stages, calibrate=True)


@pytest.mark.parametrize("name", NAMES)
def test_a_printed_recipe_reads_back_the_same(read, name):
    printed = CliRunner().invoke(main, ["info", "--recipe", name], catch_exceptions=False).stdout
    assert read(printed) == fastasc.info(recipe=name)


def test_printed_recipes_train_the_same_models_with_and_without_a_source(tmp_path):
    data, source = write_classes(tmp_path / "data", clips=2, seconds=0.1), None
    for name in ("default", "transfer"):
        (tmp_path / "r.toml").write_text(as_toml(fastasc.info(recipe=name, source=source)))
        source, again = (
            fastasc.train(data, recipe=recipe, source=source, epochs=2, threads=1)
            for recipe in (name, str(tmp_path / "r.toml"))
        )
        np.testing.assert_array_equal(weights_of(again), weights_of(source))


@settings(max_examples=30, derandomize=True, deadline=None)
@given(
    name=st.text('a."\\\n\x7fé😀'),
    rate=st.floats(1e-12, 1e11),
    epochs=st.none() | st.integers(1, 99),
)
def test_any_name_and_rate_survive_printing(name, rate, epochs):
    stage = Stage(name, {LEAF: rate % 999 or 1}, hidden=(), learning_rate=rate, epochs=epochs)
    recipe = Recipe(LogMel(fmax=np.float32(4000.5)), [stage])
    assert from_table(tomllib.loads(as_toml(recipe)), LogMel(), None) == recipe


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("learning_rate", "learning_rte", "stage 2: .* Did you mean 'learning_rate'"),
        ("bands", "band", "front_end: .* Did you mean 'bands'"),
        ("front_end", "frontend", "Did you mean 'front_end'"),
        ("calibrate", "calibrated", "Did you mean 'calibrate'"),
        ('"gmm"', '"hmm"', "stage 3: kind must be network or gmm"),
        ('"gmm"', '"gmm"\nhidden = [3]', r"stage 3: hidden belongs under .* of a network"),
        ('"gmm"', '"gmm"\nbands = 3', r"stage 3: bands belongs under \[front_end"),
        ("[32]", '["wide"]', "stage 1: A hidden layer's width"),
        ("[32]", "[[32], 4.5]", "stage 1: A hidden layer's width"),
        ("{ 1 = 1 }", "{ parent = 1 }", "stage 1: A head's level"),
        ("5e-2", "nan", "stage 2: learning_rate must be"),
        ("5e-2", "0,05", "not TOML.*line 14"),
        ("[front_end]", "[[front_end]]", r"one \[front_end\]"),
        (SHORT, "", r"a \[\[stages\]\] table for each"),
    ],
)
def test_a_fault_is_named_with_its_place(read, old, new, message):
    with pytest.raises(InputError, match=rf"mine\.toml: .*{message}"):
        read(SHORT.replace(old, new))


def test_other_encodings_are_refused(read):
    with pytest.raises(InputError, match="UTF-8"):
        read(SHORT, "utf-16")
