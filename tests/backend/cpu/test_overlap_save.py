"""Resampling by FFT applies the filter as it is, and is used only where it can."""

import numpy as np
import pytest

from fastasc.backend.cpu.backend import CpuBackend
from fastasc.backend.cpu.spectral_filter import outputs_together, spectral_filter
from fastasc.backend.filters import Polyphase
from fastasc.frontend.filters import polyphase
from fastasc.frontend.waveforms import as_clip
from tests import reference
from tests.backend.cases import assert_resamples_like_reference, noise, random_clips
from tests.sounds import tone

USUAL_RATES = [8000, 24_000, 32_000, 44_100, 48_000, 88_200, 96_000, 192_000]


@pytest.mark.parametrize("rate", USUAL_RATES)
def test_the_usual_rates_go_by_fft(build, rate):
    resampler = polyphase(rate, 16_000)
    assert spectral_filter(resampler)
    assert_resamples_like_reference(build, random_clips((rate // 7, 1, 999)), resampler)


def test_random_filters_keep_all_their_images(build):
    rng = np.random.default_rng(0)
    for up, down in [(1, 1), (1, 7), (2, 1), (2, 3), (4, 5), (4, 1), (5, 3), (40, 21)]:
        count = int(rng.integers(64, 200))
        resampler = Polyphase(noise(up, count) / count, down, lead=int(rng.integers(count)))
        assert bool(spectral_filter(resampler)) == (up <= 4)
        assert_resamples_like_reference(build, random_clips(rng.integers(1, 3000, 2)), resampler)


@pytest.mark.parametrize("rate", [22_050, 44_100, 48_000, 88_200])
@pytest.mark.parametrize("hertz", [101, 5003, 10_007])
def test_the_error_beside_a_loud_tone_is_120_db_down(rate, hertz):
    samples, resampler = np.float32(tone(hertz, 0.1, rate)), polyphase(rate, 16_000)
    error = CpuBackend(1).resample(as_clip(samples), resampler).values
    error = error - reference.resample(samples, resampler)
    assert error.std() < 1e-6 * samples.std()


@pytest.mark.parametrize("rate", [8000, 44_100, 48_000])
def test_digital_silence_stays_zero_beside_a_loud_sound(build, rate):
    resampler = polyphase(rate, 16_000)
    taps, gaps = resampler.taps.shape[1], np.arange(-2, 40)
    parts = [(np.zeros(length), noise(37) * 2**15) for length in (rate // 5, *(taps + gaps), 999)]
    samples = np.concatenate([part for pair in parts for part in pair], dtype=np.float32)[:-37]
    resampled = build.resample(as_clip(samples), resampler).values
    expected = reference.resample(samples, resampler)
    assert not resampled[expected == 0].any()
    np.testing.assert_allclose(resampled, expected, atol=1e-5 * 2**15)


@pytest.mark.parametrize("rate", [8000, 44_100])
def test_a_signal_may_be_cut_between_groups_of_outputs(build, rate):
    samples, resampler = noise(rate * 3), polyphase(rate, 16_000)
    outputs = outputs_together(resampler)
    whole = build.resample(as_clip(samples), resampler).values
    rest = build.resample(as_clip(samples[outputs * rate // 16_000 :]), resampler).values
    np.testing.assert_array_equal(rest[outputs:], whole[2 * outputs :])
