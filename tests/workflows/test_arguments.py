"""An argument of a type that a newcomer might try either works, or is refused in plain words."""

import io

import numpy as np
import pytest

import fastasc
from fastasc import LEAF, InputError, LogMel, Recipe, Stage, Taxonomy
from tests.sounds import tone

REFUSALS = {
    "as_toml('dnn')": r'such as info\(recipe="dnn"\)',
    "save('m.npz', model)": "a model and then the path",
    "export('m.onnx', model)": "a model and then the path",
    "load(model)": "the path of a model's file, not a value of type Model",
    "info([wav])": "a Model, a Dataset or the path of one",
    "demo(None)": "a folder to write to",
    "train([samples, samples], ['a', 'b'])": "from_arrays takes labels",
    "train(data, 'm.npz', source=model.recipe)": "a Model or its file, not a value of type Recipe",
    "train(data, settings=['bands=8'])": "settings must be a dictionary",
    "train(data, fold=[1])": r"no fold \[1\]",
    "train(data, fold='1')": "no fold '1'",
    "train(data, plot=True)": "a file as its plot",
    "train(data, progress=True)": "progress must be a function",
    "train(data, threads=1.5)": "threads must be a whole number",
    "train(data, channel='left')": "no channel 'left'",
    "train(data, seed=2**63)": "seed must be a whole number from 0 to 9223372036854775807",
    "corpus(data, 'c', seed=2**63)": "seed must be a whole number from 0 to 9223372036854775807",
    "crossval(data, seed=2**63 - 1, seeds=2)": "The last seed must be",
    "corpus(model, 'c')": "a Dataset .* not a value of type Model",
    "corpus(data, 'c', speeds='1.25')": "not '1.25'",
    "evaluate(data, model)": "a Model or its file, not a value of type Dataset",
    "predict(model, data)": "files, folders or arrays, not a value of type Dataset",
    "predict(model, wav, on_result=[])": "on_result must be a function",
    "timeline(model, text)": "The stream holds text",
    "features(data, 'f')": "files or folders, not a value of type Dataset",
    "features(wav, 'f', settings=LogMel())": "settings must be a dictionary",
    "model.probabilities(wav, 16000)": "samples, not a path",
    "logmel(samples, '16000')": "not '16000'",
    "Dataset([samples], ['a'])": "with open_dataset or Dataset.from_arrays",
    "Dataset.from_arrays(data, ['a'])": "a list of arrays",
    "Taxonomy('dcase2016')": "made of rows",
    "Taxonomy({'bus': 'vehicle'})": "made of rows",
    "Stage('a', [LEAF])": "heads must be weights by level",
    "Stage('a', {LEAF: 1}, hidden=64)": "hidden must be a list of widths",
    "Gmm(8)": "name must be text",
    "Recipe(LogMel, model.recipe.stages)": "front_end must be a LogMel",
    "Recipe(LogMel(), 'dnn')": "a Stage or a Gmm, not a value of type str",
}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("call", REFUSALS)
def test_a_wrong_argument_is_told_what_is_wanted(call, model, classes):
    names = {name: getattr(fastasc, name) for name in fastasc.__all__}
    names |= {"model": model, "data": fastasc.open_dataset(classes), "wav": classes / "hum/0.wav"}
    with pytest.raises(InputError, match=REFUSALS[call]):
        eval(call, names | {"samples": tone(200), "text": io.StringIO()})


def test_a_model_and_its_file_stand_for_each_other(model):
    fastasc.save(model, "m.npz")
    fastasc.save("m.npz", "copy.npz")
    copied = fastasc.load("copy.npz").network.layers[0]
    np.testing.assert_array_equal(copied.weights, model.network.layers[0].weights)
    assert fastasc.info(model).parameter_bytes == fastasc.info("m.npz").parameter_bytes


@pytest.mark.filterwarnings("ignore:The model was trained on")
def test_a_list_may_be_a_tuple_or_its_one_item_or_none(model, classes):
    stage = Stage("a", {LEAF: 1})
    assert Recipe(LogMel(), stage) == Recipe(LogMel(), [stage])
    assert Taxonomy([["bus", "vehicle"]]) == Taxonomy((("bus", "vehicle"),))
    assert fastasc.evaluate(model, classes, by=None).columns == ()
