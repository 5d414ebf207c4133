"""A default model says when a sound is unlike its training clips."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import fastasc
from fastasc.cli.main import main
from tests.sounds import PITCHES, tone, write, write_classes

RATE = 16000


def hiss(seconds):
    return np.random.default_rng(0).normal(0, 0.1, round(seconds * RATE)).astype(np.float32)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_classes(tmp_path_factory.mktemp("data"), seconds=4)


@pytest.fixture(scope="module")
def model(data):
    return fastasc.train(data, data / "model.npz", device="cpu")


def run(*arguments):
    result = CliRunner().invoke(main, [*map(str, arguments)])
    assert result.exit_code == 0, result.output
    return result.stdout


def test_strangers_are_unknown_and_new_clips_of_the_classes_are_not(model):
    known = [tone(hertz, 3, seed=99) for hertz in PITCHES.values()]
    answers = fastasc.predict(model, [*known, hiss(3), tone(6000, 3)], RATE)
    assert [answer.label for answer in answers] == [*PITCHES, "unknown", "unknown"]
    assert [answer.novelty > 1 for answer in answers] == [False] * 4 + [True] * 2
    assert [answer.confidence > 0.8 for answer in answers] == [True] * 4 + [False] * 2
    assert all(sum(answer.probabilities.values()) == pytest.approx(1) for answer in answers)


def test_the_threshold_can_be_moved_or_turned_off(model, data, tmp_path):
    command = "predict", data / "model.npz", write(tmp_path / "hiss.wav", hiss(3))
    default = json.loads(run(*command, "--json"))
    assert default["label"] == "unknown"
    for options in ["--closed-set"], ["--max-novelty", default["novelty"] + 0.01]:
        answer = json.loads(run(*command, "--json", *options))
        assert (answer["label"], answer["novelty"]) == (
            default["top"][0]["label"],
            default["novelty"],
        )
    submission = CliRunner().invoke(main, [*map(str, command), "--format", "dcase"])
    assert "unknown" not in submission.stdout
    assert '1 clip would otherwise be "unknown"' in submission.stderr


def test_files_waveforms_streams_and_saved_models_agree(model, data, tmp_path):
    samples = np.concatenate([tone(200, 5), hiss(6)]).astype(np.float32)
    stream = model.stream(RATE)
    assert stream.novelty() is None
    for chunk in np.array_split(samples, 7):
        stream.push(chunk)
    (saved,) = fastasc.predict(data / "model.npz", [samples], RATE)
    assert model.novelty(samples, RATE) == pytest.approx(saved.novelty, rel=1e-5)
    assert stream.novelty() == pytest.approx(saved.novelty, rel=1e-5)


def test_eval_stays_closed_set_and_counts_the_unknown(model, data, tmp_path):
    write(tmp_path / "hum/known.wav", tone(PITCHES["hum"], 3, seed=99))
    write(tmp_path / "beep/stranger.wav", hiss(3))
    report = fastasc.eval(model, tmp_path)
    assert (report.unknown, report.confusion.sum(), report.to_dict()["unknown"]) == (1, 2, 1)
    assert '"unknown" for 1 clip ' in run("eval", data / "model.npz", tmp_path)


def test_only_answers_that_may_be_unknown_allow_for_strangers(model, tmp_path):
    path = write(tmp_path / "beep/stranger.wav", hiss(3))
    (doubted,), (closed,) = (fastasc.predict(model, path, max_novelty=x) for x in (1, None))
    (lenient,) = fastasc.predict(model, path, max_novelty=100)
    assert lenient.probabilities == pytest.approx(closed.probabilities, abs=1e-5)
    assert doubted.confidence <= min(closed.confidence, 0.651)
    log_loss = -np.log(closed.probabilities["beep"])
    assert fastasc.eval(model, tmp_path).log_loss == pytest.approx(log_loss, abs=1e-4)


def test_a_strict_threshold_caps_the_confidence_of_a_known_sound(model):
    sound = [tone(PITCHES["hum"], 3, seed=99)]
    (sure,) = fastasc.predict(model, sound, RATE)
    (capped,) = fastasc.predict(model, sound, RATE, max_novelty=1.01 * sure.novelty)
    assert capped.label == "hum" and sure.confidence > 0.8
    assert capped.confidence == pytest.approx(0.65, abs=0.001)


def test_the_spectrum_of_a_class_in_another_rhythm_is_unknown():
    def pulses(period, seed):
        gate = np.roll(np.arange(4 * RATE) % round(period * RATE) < 0.1 * RATE, seed * 777)
        return tone(900, 4, seed=seed) * gate + tone(0, 4, seed=seed + 50)

    classes = {"slow": 0.8, "fast": 0.2}
    clips = [pulses(period, seed) for period in classes.values() for seed in range(8)]
    model = fastasc.train(fastasc.Dataset.from_arrays(clips, np.repeat([*classes], 8), RATE))
    answers = fastasc.predict(model, [pulses(period, 20) for period in (0.8, 0.2, 0.4)], RATE)
    assert [answer.label for answer in answers] == ["slow", "fast", "unknown"]


def test_a_stricter_threshold_never_adds_a_detection_to_a_timeline(model, tmp_path):
    parts = tone(PITCHES["hum"], 12), hiss(14), tone(PITCHES["beep"], 6), tone(PITCHES["drone"], 12)
    path, times = write(tmp_path / "long.wav", np.concatenate(parts)), np.arange(0.25, 44, 0.5)

    def labels(**options):
        stretches = [*fastasc.timeline(model, path, **options)]
        places = np.searchsorted([stretch.end for stretch in stretches], times)
        return np.array([stretch.label for stretch in stretches])[places]

    assert labels()[[10, 38, 80]].tolist() == ["hum", "unknown", "drone"]
    looser = labels(max_novelty=None)
    assert "unknown" not in looser
    for novelty, confidence in (1.2, 0), (1, 0), (1, 0.5), (1, 0.97), (0.3, 0.97), (0, 0.97):
        stricter = labels(max_novelty=novelty, unknown_below=confidence)
        assert ((stricter == looser) | (stricter == "unknown")).all()
        looser = stricter
    assert {*looser} == {"unknown"}


@pytest.mark.parametrize("settings", [{"novelty": False}, {"calibrate": False}, {"hidden": ()}])
def test_a_model_without_a_threshold_always_names_a_class(data, tmp_path, settings):
    fastasc.train(data, tmp_path / "m.npz", settings=settings, epochs=2, device="cpu")
    (answer,) = fastasc.predict(tmp_path / "m.npz", [hiss(1)], RATE)
    assert answer.novelty is None and answer.label in PITCHES
