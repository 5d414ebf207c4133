import io

import numpy as np
import pytest
import soundfile

from fastasc.report.excerpts import Cutter, Span
from tests.sounds import tone, write


def heard(excerpt):
    """The pitch in hertz, and the length in seconds."""
    samples, rate = soundfile.read(io.BytesIO(excerpt.sound))
    return np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples), len(samples) / rate


def seen(excerpt):
    image = pytest.importorskip("PIL.Image").open(io.BytesIO(excerpt.picture))
    return np.array(image.convert("L"), float)


@pytest.mark.parametrize("rate", [8000, 22050, 44100, 96000])
def test_a_tone_is_heard_at_its_pitch_and_seen_at_its_tick(tmp_path, rate):
    excerpt = Cutter(16000).of_clip(write(tmp_path / "a.wav", tone(2000, 1, rate), rate))
    assert heard(excerpt) == pytest.approx((2000, 1), rel=0.01) and not excerpt.is_part
    brightness = seen(excerpt).mean(axis=1)[::-1]
    (height,) = (height for height, hertz in excerpt.ticks if hertz == 2000)
    assert (brightness.argmax() + 0.5) / len(brightness) == pytest.approx(height, abs=0.015)


def test_ultrasound_is_slowed_for_a_model_that_hears_it(tmp_path):
    path = write(tmp_path / "a.wav", tone(50_000, 0.2, 192_000), 192_000)
    assert heard(Cutter(192_000).of_clip(path)) == pytest.approx((5000, 2), rel=0.01)


def test_a_long_clip_gives_its_loudest_stretch(tmp_path):
    samples = np.zeros(60 * 8000, np.float32)
    samples[41 * 8000 : 43 * 8000] = tone(700, 2, 8000)
    excerpt = Cutter(16000).of_clip(write(tmp_path / "a.wav", samples, 8000))
    assert excerpt.is_part and excerpt.span.start <= 41 and excerpt.span.end >= 43
    assert heard(excerpt) == pytest.approx((700, 10), rel=0.01)


def test_events_are_cut_at_their_times_in_any_order(tmp_path):
    samples = np.zeros(40 * 16000, np.float32)
    pitches = {39.5: 300, 0: 900, 16.2: 2500}  # at both ends, and across two blocks
    for start, hertz in pitches.items():
        samples[round(start * 16000) :][:8000] = tone(hertz)
    events = [Span(start, start + 0.5) for start in pitches]
    excerpts = Cutter(16000).of_events(write(tmp_path / "a.flac", samples), events)
    expected = [(300, 1), (900, 1), (2500, 1.5)]
    np.testing.assert_allclose([*map(heard, excerpts)], expected, rtol=0.01)
    np.testing.assert_allclose([e.span for e in excerpts], [(39, 40), (0, 1), (15.7, 17.2)], 1e-4)


@pytest.mark.parametrize("samples", [np.zeros(1), np.ones(1) / 2, np.zeros(999)])
def test_the_least_of_sounds_has_a_picture(tmp_path, samples):
    assert seen(Cutter(16000).of_clip(write(tmp_path / "a.wav", samples, 44100))).size


def test_frames_have_a_picture_and_no_sound(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(1024.0) + np.zeros((900, 1)))
    excerpt = Cutter(16000).of_clip(tmp_path / "a.npy")
    assert not excerpt.sound and seen(excerpt)[0, 0] > seen(excerpt)[-1, 0]
