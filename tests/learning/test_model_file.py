import errno
import json
import os
import pickle
from dataclasses import replace
from pathlib import Path

import librosa
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax
from scipy.stats import norm

import fastasc
from fastasc import InputError
from fastasc.benchmark import plain
from fastasc.learning.recipe_file import from_table
from tests import reference
from tests.sounds import PITCHES, tone, weights_of

FORMAT_1 = Path(__file__).with_name("format1.npz")
"""Trained on the tones of ``write_classes``. Every release must read it; never write it again."""
MODEL = fastasc.load(FORMAT_1)


def rewritten(path, **changes):
    np.savez(path, **dict(np.load(FORMAT_1)) | changes)
    return path


def header(**changes):
    fields = json.loads(np.load(FORMAT_1)["fastasc"].tobytes())
    return np.frombuffer(json.dumps(fields | changes).encode(), np.uint8)


@pytest.mark.parametrize("label", PITCHES)
def test_format_1_predicts_as_its_documentation_says(label):
    samples, arrays = tone(PITCHES[label], seed=1), np.load(FORMAT_1)
    power = librosa.feature.melspectrogram(
        y=samples, sr=16000, n_fft=1024, win_length=640, hop_length=320, n_mels=40
    )
    frames = (np.log(power + 1e-10).T - arrays["mean"]) * arrays["scale"]
    padded = np.pad(frames, [(1, 1), (0, 0)], mode="edge")
    windows = np.hstack([padded[:-2], padded[1:-1], padded[2:]])
    hidden = np.maximum(windows @ arrays["weights0"] + arrays["bias0"], 0)
    odds = np.exp(hidden @ arrays["weights1"] + arrays["bias1"])

    probabilities = MODEL.probabilities(samples, 16000)
    np.testing.assert_allclose(probabilities, (odds / odds.sum(1)[:, None]).mean(0), atol=1e-5)
    assert MODEL.labels[probabilities.argmax()] == label


@pytest.mark.parametrize("label", PITCHES)
def test_format_1_with_textures_predicts_as_its_documentation_says(label):
    path, samples = FORMAT_1.with_stem("format1-textures"), tone(PITCHES[label], 6.5, seed=1)
    arrays = np.load(path)
    power = librosa.feature.melspectrogram(
        y=samples, sr=16000, n_fft=1024, win_length=640, hop_length=320, n_mels=60
    )
    frames = np.log(np.float64(power) + 1e-10).T
    rows = np.array([plain.texture(frames[start:][:200]) for start in (0, 100, 126)])
    inputs = (rows - arrays["mean"]) * arrays["scale"]
    hidden = np.maximum(inputs @ arrays["weights0"] + arrays["bias0"], 0)
    mean = np.exp(reference.log_softmax(hidden @ arrays["weights1"] + arrays["bias1"])).mean(0)
    powers = mean ** json.loads(arrays["fastasc"].tobytes())["sharpness"]

    model = fastasc.load(path)
    probabilities = model.probabilities(samples, 16000)
    np.testing.assert_allclose(probabilities, powers / powers.sum(), atol=1e-4)
    assert model.labels[probabilities.argmax()] == label


@pytest.mark.parametrize("name", ["format1", "format1-textures"])
def test_format_1_becomes_format_3_and_loses_nothing(tmp_path, name):
    fastasc.save(fastasc.load(FORMAT_1.with_stem(name)), tmp_path / "m.npz")
    old, new = dict(np.load(FORMAT_1.with_stem(name))), dict(np.load(tmp_path / "m.npz"))
    before, after = (json.loads(arrays.pop("fastasc").tobytes()) for arrays in (old, new))
    np.testing.assert_equal(new, old)
    was, now = before.pop("recipe"), after.pop("recipe")
    assert after == before | {"format": 3}
    assert (now["calibrate"], now["source_layers"]) == (was["calibrate"], None)
    assert now["front_end"] == was["front_end"] | {
        "cepstra": 0,
        "dynamic_range": 0,
        "exponent": 0,
        "dynamics": False,
        "multiscale": 0,
        "background_cells": 128,
    }
    for earlier, later in zip(was["stages"], now["stages"], strict=True):
        assert later == later | earlier


@pytest.mark.parametrize("name", ["format2-transfer", "format2-gmm"])
def test_format_2_predicts_as_its_documentation_says(name):
    """Between two of its classes, where a mistake would show."""
    path, samples = FORMAT_1.with_stem(name), tone(200, seed=1) + tone(450, seed=2)
    arrays = np.load(path)
    power = librosa.feature.melspectrogram(
        y=samples, sr=16000, n_fft=1024, win_length=640, hop_length=320, n_mels=40
    )
    mfccs = librosa.feature.mfcc(S=10 * np.log10(power + 1e-10), n_mfcc=4)
    values = np.vstack([mfccs, *(librosa.feature.delta(mfccs, order=n) for n in (1, 2))]).T
    if "mean" in arrays:
        values = (values - arrays["mean"]) * arrays["scale"]
        for n in range(3):
            values = (values.clip(0) if n else values) @ arrays[f"weights{n}"] + arrays[f"bias{n}"]
        values = softmax(values, axis=1)
    means, deviations = arrays["mixture_means"], np.sqrt(arrays["mixture_variances"])
    logs = norm.logpdf(values[:, None, None], means, deviations).sum(axis=3)
    likelihoods = logsumexp(logs, axis=2, b=arrays["mixture_weights"]).mean(axis=0)
    expected = softmax(likelihoods * json.loads(arrays["fastasc"].tobytes())["sharpness"])

    probabilities = fastasc.load(path).probabilities(samples, 16000, precision="fp32")
    np.testing.assert_allclose(probabilities, expected, atol=1e-3)
    assert expected.max() < 0.99


def test_format_2_remembers_its_source():
    model = fastasc.load(FORMAT_1.with_stem("format2-transfer"))
    assert (model.recipe.source_layers, model.recipe.stages[0].decay) == (1, "plateau")
    assert (len(model.trained_on), len(model.source_trained_on)) == (16, 8)


def test_a_recipe_at_format_1s_limit_on_weights_is_still_read():
    """That limit left out the head."""
    fields = json.loads(np.load(FORMAT_1)["fastasc"].tobytes())["recipe"]
    fields["front_end"] |= {"bands": 8192, "context": 1}
    fields["stages"] = [fields["stages"][-1] | {"hidden": [16384]}]
    assert from_table(fields, fastasc.LogMel(), None).stages[0].hidden == (2**27 // 8192,)


def test_a_waveform_of_another_library_is_answered_in_kind():
    torch = pytest.importorskip("torch")
    samples = tone(200)
    for method in (MODEL.probabilities, MODEL.features):
        result = method(torch.from_numpy(samples), 16000)
        assert torch.equal(result, torch.from_numpy(method(samples, 16000)))


def test_a_model_survives_saving_and_pickling(tmp_path):
    labels = ("=1+1", "01", "a\tb", "Café <$>")
    model = replace(
        MODEL,
        head=replace(
            MODEL.head, taxonomy=fastasc.Taxonomy(tuple((label, "x") for label in labels))
        ),
    )
    fastasc.save(model, tmp_path / "any.name")
    for copy in (fastasc.load(tmp_path / "any.name"), pickle.loads(pickle.dumps(model))):
        assert (copy.labels, copy.recipe, copy.history) == (labels, MODEL.recipe, MODEL.history)
        np.testing.assert_array_equal(weights_of(copy), weights_of(MODEL))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"fastasc": header(format=4)}, "format 4.*Upgrade"),
        ({"fastasc": header(taxonomy=[["a"], ["b"]])}, "does not fit"),
        ({"fastasc": header(recipe=None)}, "damaged"),
        ({"bias0": np.zeros(3, np.float32)}, "damaged"),
        ({"mean": np.full(40, np.nan, np.float32)}, "finite"),
        ({"mean": np.array([print], object)}, "allow_pickle"),
    ],
)
def test_a_model_that_is_not_sound_is_refused(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        fastasc.load(rewritten(tmp_path / "m.npz", **changes))


def test_another_programs_file_is_neither_read_nor_replaced(tmp_path):
    np.savez(path := tmp_path / "other.npz", x=[1])
    with pytest.raises(InputError, match="not a fastasc model"):
        fastasc.load(path)
    with pytest.raises(InputError, match="exists already"):
        fastasc.save(MODEL, path)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(place=st.integers(-600, 2000), flip=st.integers(1, 255), cut=st.booleans())
def test_damage_is_refused_or_harmless(tmp_path_factory, place, flip, cut):
    content = bytearray(FORMAT_1.read_bytes())
    content[place] ^= flip
    path = tmp_path_factory.getbasetemp() / "damaged.npz"
    path.write_bytes(content[:place] if cut else content)
    try:
        model = fastasc.load(path)
    except InputError as error:
        assert str(path) in str(error)
    else:
        assert (model.labels, model.recipe) == (MODEL.labels, MODEL.recipe)
        np.testing.assert_array_equal(weights_of(model), weights_of(MODEL))


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_earlier_model_whole(tmp_path, monkeypatch, failure):
    def fail(descriptor):
        raise failure

    fastasc.save(MODEL, tmp_path / "m.npz")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        fastasc.save(replace(MODEL, seed=5), tmp_path / "m.npz")
    assert fastasc.load(tmp_path / "m.npz").seed == MODEL.seed
    assert [path.name for path in tmp_path.iterdir()] == ["m.npz"]
