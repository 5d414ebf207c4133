"""Every backend applies a polyphase filter as the reference does."""

import numpy as np
import pytest

from fastasc.backend.filters import Polyphase
from fastasc.frontend.filters import polyphase
from tests.backend.cases import assert_resamples_like_reference, noise, random_clips


@pytest.mark.parametrize(
    "rates",
    [(44_100, 16_000), (48_000, 16_000), (8000, 16_000), (16_000, 22_050), (1009, 400), (5, 5)],
    ids=str,
)
def test_usual_rates_agree_with_the_reference(backend, rates):
    assert_resamples_like_reference(backend, random_clips((1500, 1, 37)), polyphase(*rates))


@pytest.mark.parametrize("seed", range(6))
def test_random_filters_agree_with_the_reference(backend, seed):
    rng = np.random.default_rng(seed)
    up, down, taps = rng.integers(1, 40, 3).tolist()
    resampler = Polyphase(noise(up, taps) / taps, down, lead=int(rng.integers(taps)))
    assert_resamples_like_reference(backend, random_clips(rng.integers(1, 300, 3)), resampler)


def test_a_subset_reads_its_own_clips(backend):
    samples = random_clips((300, 500, 200)).take([2, 0, 2])
    assert_resamples_like_reference(backend, samples, polyphase(3, 2))
