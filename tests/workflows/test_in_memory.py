"""Arrays give what the same samples give in files, and need no folder."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas
import pytest

import fastasc
from fastasc import Dataset, InputError
from tests.sounds import PITCHES, SMALL, tone, weights_of, write

RATE = 22050
LABELS = [label for label in sorted(PITCHES) for _ in range(6)]
WAVEFORMS = [tone(PITCHES[label], 0.3 + n / 100, RATE, seed=n) for n, label in enumerate(LABELS)]
QUICK = {"settings": SMALL, "epochs": 2, "device": "cpu"}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("float")
    for index, (label, samples) in enumerate(zip(LABELS, WAVEFORMS, strict=True)):
        write(folder / label / f"{index:02}.wav", samples, RATE, subtype="FLOAT")
    return folder


def nameless(predictions):
    return [replace(prediction, path=None) for prediction in predictions]


def test_the_manuals_example():
    rng, time = np.random.default_rng(0), np.arange(16000) / 16000
    pitches = [200, 2000] * 10
    waveforms = [np.sin(2 * np.pi * hertz * time) + rng.normal(0, 0.1, 16000) for hertz in pitches]
    data = fastasc.Dataset.from_arrays(waveforms, ["hum", "whistle"] * 10, 16000)

    model = fastasc.train(data, fold=1, device="cpu")
    assert fastasc.eval(model, data, fold=1).accuracy == 1
    answers = [(str(p.path), p.label) for p in fastasc.predict(model, waveforms[:2], 16000)]
    assert answers == [("clip 0", "hum"), ("clip 1", "whistle")]


@pytest.mark.parametrize("recipe", ["default", "dnn-gmm"])
def test_the_verbs_equal_those_on_files_with_no_writable_folder(files, monkeypatch, recipe):
    def results(data, *clips):
        model = fastasc.train(data, fold=2, recipe=recipe, **QUICK)
        return (
            weights_of(model).tobytes(),
            model.head.inverse_temperature,
            fastasc.eval(model, data, fold=2, device="cpu").confidence.tobytes(),
            fastasc.crossval(data, recipe=recipe, **QUICK).pooled.confidence.tobytes(),
            nameless(fastasc.predict(model, *clips, device="cpu")),
        )

    on_files = results(files, files)
    no_folder = files / "hum/12.wav"  # not even root can write under a file
    monkeypatch.setattr(tempfile, "tempdir", str(no_folder))
    monkeypatch.setenv("FASTASC_CACHE_DIR", str(no_folder))
    data = Dataset.from_arrays(WAVEFORMS, LABELS, RATE)
    assert results(data, WAVEFORMS, RATE) == on_files
    with ThreadPoolExecutor(1) as pool:
        result = fastasc.crossval(data, recipe=recipe, executor=pool, **QUICK)
    assert result.pooled.confidence.tobytes() == on_files[3]


def test_arrays_of_frames_equal_npy_files(tmp_path):
    frames = [fastasc.logmel(samples, RATE, n_mels=24) for samples in WAVEFORMS]
    for index, (label, array) in enumerate(zip(LABELS, frames, strict=True)):
        (tmp_path / label).mkdir(exist_ok=True)
        np.save(tmp_path / label / f"{index:02}.npy", array)
    model = fastasc.train(Dataset.from_arrays(frames, LABELS), **QUICK)
    np.testing.assert_array_equal(weights_of(model), weights_of(fastasc.train(tmp_path, **QUICK)))
    assert nameless(fastasc.predict(model, frames)) == nameless(fastasc.predict(model, tmp_path))
    with pytest.raises(InputError, match="clip 0 is audio"):
        fastasc.predict(model, WAVEFORMS, RATE)


def test_any_float_type_stride_or_container_is_read_alike(model, tmp_path):
    long = np.stack([tone(200, 70), tone(3000, 70)])
    paths = [write(tmp_path / f"{n}.wav", row, subtype="FLOAT") for n, row in enumerate(long)]
    expected = nameless(fastasc.predict(model, paths))
    for waveforms in (long, np.asfortranarray(long, ">f8"), iter(long)):
        assert nameless(fastasc.predict(model, waveforms, 16000.0)) == expected
    assert fastasc.predict(model, [], 16000) == []


def test_labels_groups_and_folds_may_be_numbers_of_any_kind():
    data = Dataset.from_arrays(
        WAVEFORMS[:4],
        np.array([0, 10, 0, 10], np.uint8),
        np.int64(RATE),
        groups=[0, np.bytes_(b"x"), None, 7.0],
        folds=np.array([0, 0, 1, None]),
    )
    assert [(c.label, c.group) for c in data.clips] == [
        ("0", "0"),
        ("10", "x"),
        ("0", None),
        ("10", "7"),
    ]
    assert [(f.number, len(f.train), len(f.test)) for f in data.given_folds] == [
        (0, 2, 2),
        (1, 3, 1),
    ]
    assert fastasc.info(data).formats == {f"{RATE} Hz": 4}


def test_bad_and_silent_clips_are_named_by_index(model):
    spoilt = [np.array([0.1, np.nan]), np.empty(0), np.zeros(4000), np.full(9, 1e300)]
    data = Dataset.from_arrays([*WAVEFORMS, *spoilt], [*LABELS, *["hum"] * 4], RATE)
    bad = r"3 clips of 28 cannot be used:\n  clip 24: .*NaN.*\n  clip 25: It is empty.\n  clip 27"
    with pytest.raises(InputError, match=bad):
        fastasc.train(data, **QUICK)
    with pytest.warns(match=bad), pytest.warns(match="silent: clip 26."):
        skipping = fastasc.train(data, skip_bad=True, **QUICK)
    clean = fastasc.train(Dataset.from_arrays(WAVEFORMS, LABELS, RATE), **QUICK)
    np.testing.assert_array_equal(weights_of(skipping), weights_of(clean))
    answers = fastasc.predict(model, [*spoilt, tone(200)], 16000)
    assert [bool(a.problem) for a in answers] == [True, True, False, True, False]
    assert answers[2].silent and answers[4].label == "hum"


def test_copies_and_clips_that_were_trained_on_are_noticed():
    data = Dataset.from_arrays([*WAVEFORMS, WAVEFORMS[0].copy()], [*LABELS, LABELS[0]], RATE)
    with pytest.warns(match="have a copy.*clip 0, clip 24"):
        model = fastasc.train(data, fold=1, **QUICK)
    with pytest.warns(match="was trained on"):
        fastasc.eval(model, Dataset.from_arrays(WAVEFORMS, LABELS, RATE))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"waveforms": []}, "no clips"),
        ({"waveforms": tone(200)}, "clip 0: .* Put even one clip in a list"),
        ({"waveforms": np.ones((800, 2))}, "samples × channels"),
        ({"waveforms": [tone(200), np.ones((800, 2))]}, r"clip 1: .*\(800, 2\), not a mono"),
        ({"waveforms": [tone(200), np.ones(9, np.int16)]}, "clip 1: .*int16.*full scale"),
        ({"waveforms": [tone(200), "a.wav"]}, "clip 1: It is a path"),
        ({"waveforms": [tone(200), None]}, "clip 1: It is None"),
        ({"sample_rate": None}, "clip 0: .*give its sample_rate"),
        ({"sample_rate": 44.1}, "sample_rate must be a whole number"),
        ({"labels": "ab"}, "labels must have an entry for each clip"),
        ({"labels": ["a"]}, "2 clips but 1 labels"),
        ({"labels": ["a", " "]}, "clip 1: Its label must be"),
        ({"labels": np.array([1, np.nan])}, "clip 1: Its label must be"),
        ({"labels": np.eye(2)}, "clip 0: Its label must be"),
        ({"labels": ["a", "A"]}, "differ only in case"),
        ({"groups": [1, 0.5]}, "clip 1: Its group must be"),
        ({"folds": [1, "test"]}, "clip 1: Its fold must be"),
    ],
)
def test_what_cannot_be_a_data_set_is_refused(change, message):
    arguments = {"waveforms": WAVEFORMS[:2], "labels": ["a", "b"], "sample_rate": RATE}
    with pytest.raises(InputError, match=message):
        Dataset.from_arrays(**arguments | change)


@pytest.mark.parametrize("dtype", ["float64", "Int64"])
def test_a_gap_in_a_pandas_column_is_none(dtype):
    column = pandas.Series([1, None, 2], dtype=dtype)
    data = Dataset.from_arrays(WAVEFORMS[:3], ["a", "b", "nan"], RATE, groups=column, folds=column)
    assert [(c.label, c.group) for c in data.clips] == [("a", "1"), ("b", None), ("nan", "2")]
    assert [fold.number for fold in data.given_folds] == [1, 2]


def test_arrays_and_mappings_in_place_of_paths_are_told_what_would_do(model, files, tmp_path):
    for call, wanted in (
        (lambda: fastasc.train(WAVEFORMS), "Dataset.from_arrays"),
        (lambda: fastasc.train(files, taxonomy={"a": "b"}), "or a Taxonomy"),
        (lambda: fastasc.train(files, recipe={"hidden": 9}), "or a Recipe"),
        (lambda: fastasc.features(WAVEFORMS, tmp_path), "files or folders"),
        (lambda: fastasc.timeline(model, WAVEFORMS[0]), "Model.stream"),
    ):
        with pytest.raises(InputError, match=wanted):
            call()


def test_files_take_no_sample_rate(model, files):
    with pytest.raises(InputError, match="Leave out sample_rate"):
        fastasc.predict(model, files, RATE)
