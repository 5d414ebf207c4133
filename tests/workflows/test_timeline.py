import io
import tracemalloc
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

import fastasc
from fastasc import InputError, LogMel
from fastasc.frontend import extractor, source
from fastasc.learning.predictor import predictor_of
from fastasc.plots.timeline import Spectrogram
from fastasc.workflows import job
from tests.sounds import PITCHES, SMALL, tone, write, write_classes


@pytest.fixture(scope="module", params=["default", "dnn"])
def model(tmp_path_factory, request):
    data = write_classes(tmp_path_factory.mktemp("data"), seconds=6)
    settings = {} if request.param == "default" else SMALL
    return fastasc.train(data, recipe=request.param, settings=settings, device="cpu")


def spliced(*parts, rate=16000):
    return np.concatenate(
        [
            tone(PITCHES[label], seconds, rate) if label else np.zeros(round(seconds * rate))
            for label, seconds in parts
        ]
    )


def timeline_of(model, folder, *parts, **options):
    return [*fastasc.timeline(model, write(folder / "a.wav", spliced(*parts)), **options)]


def test_boundaries_are_right_and_the_tail_is_kept(model, tmp_path):
    parts = [("hum", 11.3), ("beep", 9), (None, 20), ("whistle", 12), ("drone", 8.16)]
    stretches = timeline_of(model, tmp_path, *parts)
    assert [each.label for each in stretches] == [label for label, _ in parts]
    errors = np.array([each.end for each in stretches]) - np.cumsum([s for _, s in parts])
    assert (abs(errors) <= [2, 0.021, 0.021, 2, 1e-9]).all()
    assert stretches[2].silent and stretches[2].confidence is None


def test_a_dropout_keeps_the_stretch_whole_and_the_time_right(model, tmp_path):
    (stretch,) = timeline_of(model, tmp_path, *[(None, 0.3), ("hum", 2)] * 5, (None, 0.3))
    assert (stretch.start, stretch.end, stretch.label) == (0, 11.8, "hum")


@pytest.mark.parametrize(("label", "seconds"), [(None, 0.1), (None, 9), ("hum", 0.3)])
def test_a_short_or_silent_recording_is_one_stretch(model, tmp_path, label, seconds):
    (stretch,) = timeline_of(model, tmp_path, (label, seconds), max_novelty=None)
    assert (stretch.start, stretch.end, stretch.label) == (0, seconds, label)


def test_smoothing_passes_over_an_interruption(model, tmp_path):
    parts = [("hum", 20), ("beep", 5), ("hum", 20)]
    assert "beep" in [each.label for each in timeline_of(model, tmp_path, *parts, smooth=1)]
    assert [each.label for each in timeline_of(model, tmp_path, *parts, smooth=12)] == ["hum"]


def test_every_cuts_sound_and_silence(model, tmp_path):
    stretches = timeline_of(model, tmp_path, (None, 9), ("hum", 11), every=4)
    assert [each.end for each in stretches] == [4, 8, 9, 12, 16, 20]
    assert [each.label for each in stretches] == [None] * 3 + ["hum"] * 3


def test_confidence_is_calibrated_and_may_be_too_low(model, tmp_path):
    model = replace(model, predictor=predictor_of(model.network))  # novelty adds doubt of its own
    (sure,) = timeline_of(
        replace(model, head=replace(model.head, inverse_temperature=1.0)), tmp_path, ("hum", 0.4)
    )
    flat = replace(model, head=replace(model.head, inverse_temperature=0.125))
    (unsure,) = timeline_of(flat, tmp_path, ("hum", 0.4), unknown_below=sure.confidence)
    powers = np.array([*sure.probabilities.values()]) ** 0.125
    assert (sure.label, unsure.label) == ("hum", "unknown")
    assert unsure.confidence == pytest.approx(powers.max() / powers.sum())


@pytest.mark.parametrize("decision", ["confidence", "votes"])
def test_one_stretch_of_frames_scores_as_the_clip(classes, tmp_path, backend, decision):
    model = fastasc.train(classes, recipe="dnn", settings=SMALL | {"context": 6}, device="cpu")
    path = write(tmp_path / "a.wav", np.cos(np.arange(30000) ** 1.5 / 300) / 2)
    (clip,) = fastasc.predict(model, path, decision=decision, device="cpu")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(job, "select_backend", lambda *_, **__: backend)
        (stretch,) = fastasc.timeline(model, path, smooth=99, decision=decision)
    assert stretch.probabilities == pytest.approx(clip.probabilities, abs=1e-5)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(
    parts=st.lists(
        st.tuples(st.sampled_from([None, None, *PITCHES]), st.integers(1, 60).map(lambda n: n / 9)),
        min_size=1,
        max_size=6,
    ),
    rate=st.sampled_from([8000, 16000, 44100]),
    every=st.sampled_from([None, 1.7]),
)
def test_a_stream_gives_the_stretches_of_the_file(model, tmp_path_factory, parts, rate, every):
    samples = spliced(*parts, rate=rate)
    path = write(tmp_path_factory.getbasetemp() / "stream.wav", samples, rate)
    whole = [*fastasc.timeline(model, path, every=every)]
    live = fastasc.timeline(model, io.BytesIO(path.read_bytes()), every=every)
    assert [replace(each, path=path) for each in live] == whole
    assert whole[0].start == 0 and whole[-1].end == pytest.approx(len(samples) / rate, abs=0.02)
    for one, other in pairwise(whole):
        assert one.start < one.end == other.start and (every or one.label != other.label)


def test_a_stretch_comes_within_seconds_of_its_end(model):
    samples = spliced(("hum", 10), ("beep", 20), (None, 20))
    stream = io.BytesIO(samples.astype("<f4").tobytes())
    stretches = fastasc.timeline(model, stream, rate=16000, sample_format="f32")
    delays = [stream.tell() / 64000 - stretch.end for stretch in stretches]
    assert delays[0] < 10 and delays[1] < 2


def test_memory_does_not_grow_with_the_length(model, tmp_path, monkeypatch):
    monkeypatch.setattr(source, "PIECE_VALUES", 2**15)
    for limit in ("PIECE_VALUES", "_CPU_VALUES", "_SHARE_VALUES"):
        monkeypatch.setattr(extractor, limit, 2**15)
    peaks = []
    for repeats in (2, 20):
        path = tmp_path / "long.wav"
        soundfile.write(path, np.tile(spliced(("hum", 10), ("beep", 10)), repeats), 16000)
        tracemalloc.start()
        assert sum(1 for _ in fastasc.timeline(model, path)) == 2 * repeats
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


def test_a_bad_recording_is_named(model, tmp_path):
    with pytest.raises(InputError, match=r"missing\.wav: No such file"):
        next(fastasc.timeline(model, tmp_path / "missing.wav"))


@pytest.mark.parametrize("parts", [[(None, 1)], [("hum", 5), (None, 2), ("beep", 5)]])
def test_the_plot_is_drawn_after_the_last_stretch(model, tmp_path, parts):
    assert len(timeline_of(model, tmp_path, *parts, plot=tmp_path / "a.png")) == len(parts)
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_a_spectrogram_keeps_the_peak_of_each_column():
    frames = np.random.default_rng(0).normal(size=(9000, 40)).astype(np.float32)
    spectrogram = Spectrogram(LogMel())
    for block in np.split(frames, [1, 2047, 2050, 8999]):
        spectrogram.add(block)
    assert spectrogram.seconds_a_column == 8 * 0.02
    expected = 10 * np.log10(np.exp(frames.astype(float))).reshape(-1, 8, 40).max(axis=1)
    np.testing.assert_allclose(spectrogram.decibels, expected, rtol=1e-6)


def test_the_largest_finite_times_give_one_stretch(model, tmp_path):
    (stretch,) = timeline_of(model, tmp_path, ("hum", 5), ("beep", 6), smooth=1e308, every=1e308)
    assert (stretch.start, stretch.end) == (0, 11)
