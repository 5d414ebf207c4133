"""A tagger gives a clip any number of labels."""

import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastasc
from fastasc import Dataset, InputError
from tests.sounds import write
from tests.workflows.test_detect import run

RATE, PITCHES = 16000, {"hum": 300, "whistle": 2500}
TAGS = [("hum",), ("whistle",), ("hum", "whistle"), ()]


def clip(tags, seed):
    time, rng = np.arange(RATE // 2) / RATE, np.random.default_rng(seed)
    tones = (
        0.1 * np.sin(2 * np.pi * PITCHES[tag] * rng.uniform(0.95, 1.05) * time) for tag in tags
    )
    return sum(tones, rng.normal(0, 0.01, len(time))).astype(np.float32)


def tagged(repeats, seed=0):
    tags = TAGS * repeats
    return Dataset.from_arrays([clip(own, seed + n) for n, own in enumerate(tags)], tags, RATE)


@pytest.fixture(scope="module")
def model():
    return fastasc.train(tagged(6))


def test_a_clip_gets_each_of_its_tags_or_none(model, tmp_path):
    fastasc.save(model, tmp_path / "m.npz")
    answers = fastasc.predict(tmp_path / "m.npz", [clip(tags, 99) for tags in TAGS], RATE)
    assert [answer.labels for answer in answers] == TAGS
    assert [answer.label for answer in answers] == ["hum", "whistle", "hum,whistle", "unknown"]


def test_eval_and_crossval_give_the_mean_average_precision(model):
    assert fastasc.evaluate(model, tagged(3, seed=50)).to_dict()["mean_average_precision"] == 1
    result = fastasc.crossval(tagged(3))
    assert (result.pooled.clips, result.to_dict()["mean_average_precision"]) == (12, 1)
    assert pickle.loads(pickle.dumps(result)).mean_average_precision == 1
    assert not hasattr(result, "event_f1")


def test_workers_in_another_folder_find_the_files_of_a_crossval(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fastasc.save(model, "m.npz")
    Path("parents.csv").write_text("label,parent\nhum,low\nwhistle,high\n")
    Path("r.toml").write_text(fastasc.as_toml(model.recipe))
    files = {"source": "m.npz", "taxonomy": "parents.csv", "recipe": "r.toml"}
    with ThreadPoolExecutor(1, initializer=os.chdir, initargs=[tmp_path.parent]) as pool:
        result = fastasc.crossval(tagged(2, seed=50), epochs=1, executor=pool, **files)
    assert result.pooled.clips == 8


def test_classes_that_look_like_lists_are_scored_as_the_model_learnt_them(tmp_path):
    for folder, tags in zip(("hum", "whistle", "hum,whistle"), TAGS, strict=False):
        for seed in range(2):
            write(tmp_path / folder / f"{seed}.wav", clip(tags, seed), RATE)
    model = fastasc.train(tmp_path, task="label", epochs=1)
    with pytest.warns(UserWarning, match="was trained on 6"):
        assert fastasc.evaluate(model, tmp_path).per_class["hum,whistle"].clips == 2


def test_a_parent_is_present_if_any_child_is():
    from fastasc.learning.head import Sigmoid

    head = Sigmoid(fastasc.Taxonomy([("owl", "bird"), ("fox", "beast"), ("jay", "bird")]))
    targets = head.on_levels(np.float32([[0, 0, 1], [1, 1, 1]]), [0, 1])
    assert targets.tolist() == [[0, 0, 1, 1, 0], [1, 1, 1, 1, 1]]


def test_onnx_gives_the_same_probabilities(model, tmp_path):
    pytest.importorskip("onnx")
    runtime, sound = pytest.importorskip("onnxruntime"), clip(TAGS[2], 7)
    session = runtime.InferenceSession(fastasc.export(model, tmp_path / "m.onnx"))
    found = session.run(["probabilities"], {"waveform": sound})[0]
    assert_allclose(found, model.probabilities(sound, RATE), atol=1e-4)


def test_tags_make_no_timeline(model):
    with pytest.raises(InputError, match="train a detector"):
        fastasc.timeline(model, "a.wav")


def test_a_gmm_cannot_tag():
    with pytest.raises(InputError, match="cannot learn tags"):
        fastasc.train(tagged(2), recipe="gmm")


def test_the_recipe_that_is_printed_for_tags_trains_a_tagger():
    recipe = fastasc.info(recipe="default", task="tags")
    assert fastasc.train(tagged(2), recipe=recipe, epochs=1).task == "tags"


def test_a_table_has_room_for_several_tags(model, tmp_path):
    fastasc.save(model, tmp_path / "m.npz")
    write(tmp_path / "a.wav", clip(TAGS[2], 99), RATE)
    header, row, *_ = run("predict", tmp_path / "m.npz", tmp_path / "a.wav").stdout.splitlines()
    assert row[header.index("Label") : header.index("Confidence")] == "hum,whistle  "


@pytest.mark.filterwarnings("always")
def test_what_every_fold_warns_of_is_said_once(tmp_path):
    for n, tags in enumerate(TAGS[:3] * 3):
        write(tmp_path / ",".join(tags) / f"{n}.wav", clip(tags, n), RATE)
    write(tmp_path / "hum/quiet.wav", np.zeros(RATE), RATE)
    assert run("crossval", tmp_path, "--epochs=1").stderr.count("as they are silent") == 1
