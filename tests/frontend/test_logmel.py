import numpy as np
import pytest

import fastasc
from fastasc import LogMel
from fastasc.backend import select_backend
from fastasc.frontend.waveforms import as_clip

CPU = select_backend("cpu", threads=1)


def brown_noise(seconds):
    """Its power falls by 6 dB an octave from 50 Hz."""
    spectrum = np.fft.rfft(np.random.default_rng(0).standard_normal(seconds * 16000))
    return np.fft.irfft(spectrum / np.linspace(0, 160, len(spectrum)).clip(1))


@pytest.mark.parametrize("rate", [6000, 8000, 11025])
def test_the_bands_that_a_low_rate_lacks_continue_the_others(rate):
    samples, front_end = brown_noise(20), LogMel(bands=60)
    whole, narrow = (
        np.exp(front_end.frames(CPU, as_clip(fastasc.resample(samples, 16000, r)), r).values)
        for r in (16000, rate)
    )
    decibels = 10 * np.log10(narrow.mean(axis=0) / whole.mean(axis=0))
    assert np.abs(decibels[:25]).max() < 0.05
    assert np.abs(decibels).max() < 3
