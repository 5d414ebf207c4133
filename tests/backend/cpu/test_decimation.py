"""Decimation by a whole number folds symmetric taps, and still applies the filter as it is."""

import numpy as np
import pytest

from fastasc.backend.cpu.backend import CpuBackend, instruction_sets
from fastasc.backend.cpu.banded_filter import MIRRORED_OUTPUTS, band_filter
from fastasc.backend.filters import Polyphase
from fastasc.frontend.filters import polyphase
from fastasc.frontend.waveforms import as_clip
from tests.backend.cases import assert_resamples_like_reference, noise, random_clips


@pytest.fixture(params=instruction_sets())
def build(request):
    return CpuBackend(2, instruction_set=request.param)


@pytest.mark.parametrize("rate", [32_000, 48_000, 96_000, 192_000])
def test_the_usual_rates_take_half_the_multiplications(rate):
    resampler = polyphase(rate, 16_000)
    assert band_filter(resampler, 16).bands.shape[1] < 0.7 * resampler.taps.shape[1]


def test_random_filters_that_are_symmetric_but_for_their_last_tap(build):
    rng = np.random.default_rng(0)
    for seed in range(30):
        down, count = rng.integers((1, 2), (8, 70)).tolist()
        taps = noise(1, count, seed=seed) / count
        taps[0, :-1] += taps[0, -2::-1]
        resampler = Polyphase(taps, down, lead=int(rng.integers(count)))
        assert_resamples_like_reference(build, random_clips(rng.integers(1, 5000, 2)), resampler)


def test_a_signal_may_be_cut_between_groups_of_outputs(build):
    samples, resampler = noise(9000), polyphase(3, 1)
    whole = build.resample(as_clip(samples), resampler).values
    rest = build.resample(as_clip(samples[3 * MIRRORED_OUTPUTS :]), resampler).values
    np.testing.assert_array_equal(rest[MIRRORED_OUTPUTS:], whole[2 * MIRRORED_OUTPUTS :])
