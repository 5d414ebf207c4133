"""Every backend's log-mel equals the reference's and librosa's."""

import numpy as np
import pytest

from fastasc.backend.filters import LOG_FLOOR
from fastasc.backend.values import Clips
from fastasc.frontend.filters import mel_bank, mirrored
from tests import reference
from tests.backend.cases import (
    assert_close,
    assert_logmel_like_reference,
    assert_same_logmel,
    host_clips,
    random_clips,
)

RATE = 16_000
CASES = {  # n_fft, win_length, hop_length, n_mels
    "Xu's": (1024, 640, 320, 40),
    "odd power of two": (512, 512, 128, 64),
    "factors 2 and 5": (400, 400, 160, 23),
    "factors 2, 3 and 7": (882, 881, 441, 20),
    "odd": (315, 200, 77, 13),
    "prime": (251, 251, 100, 10),
    "twice a prime": (202, 150, 50, 10),
    "hop beyond the window": (64, 31, 100, 5),
    "empty bands": (16, 16, 5, 20),
    "smallest": (2, 2, 1, 1),
    "three": (3, 3, 2, 1),
}


def settings(case):
    return dict(zip(("n_fft", "win_length", "hop_length", "n_mels"), CASES[case], strict=True))


@pytest.mark.parametrize("case", CASES)
def test_frames_agree_with_the_reference(backend, case):
    bank = mel_bank(RATE, **settings(case))
    samples = random_clips((9 * bank.hop + 3, 1, bank.n_fft - 1, 2 * bank.hop))
    assert_logmel_like_reference(backend, samples, bank)


@pytest.mark.filterwarnings("ignore:Empty filters")
@pytest.mark.parametrize("case", CASES)
def test_frames_agree_with_librosa(backend, case):
    librosa = pytest.importorskip("librosa")
    bank = mel_bank(RATE, **settings(case))
    samples = random_clips((bank.n_fft + 4 * bank.hop,))
    power = librosa.feature.melspectrogram(y=np.float64(samples[0]), sr=RATE, **settings(case))
    [frames] = host_clips(backend, backend.logmel(samples, bank))
    assert_same_logmel(frames, np.log(power + LOG_FLOOR).T)


def test_bands_far_below_a_frames_loudest_are_raised(backend):
    bank = mel_bank(RATE, **settings("Xu's"), depth=12)
    whistle = np.sin(np.arange(4000, dtype=np.float32))
    [frames] = host_clips(backend, backend.logmel(Clips.packed(whistle, [4000]), bank))
    np.testing.assert_allclose(frames, reference.logmel(whistle, bank), atol=1e-3)
    np.testing.assert_allclose(np.ptp(frames[3:-3], axis=1), 12, atol=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_random_sizes_agree_with_the_reference(backend, seed):
    rng = np.random.default_rng(seed)
    n_fft = int(rng.integers(8, 600))
    window, hop = rng.integers(n_fft // 4, n_fft, 2).tolist()
    bank = mel_bank(RATE, n_fft=n_fft, win_length=window, hop_length=hop, n_mels=7, fmin=300.0)
    assert_logmel_like_reference(backend, random_clips(rng.integers(1, 3 * n_fft, 3)), bank)


def test_bands_need_not_rise(backend):
    bank = mirrored(mel_bank(RATE, **settings("Xu's")), 0.1)
    assert_logmel_like_reference(backend, random_clips((1500,)), bank)


def test_a_subset_reads_its_own_clips(backend):
    samples = random_clips((300, 500, 200)).take([2, 0, 2])
    assert_logmel_like_reference(backend, samples, mel_bank(RATE, **settings("odd")))


@pytest.mark.parametrize("case", ["Xu's", "odd", "prime"])
def test_silence_beside_a_loud_clip_is_the_floor(backend, case):
    values = random_clips((1500,)).values * np.repeat(np.float32([1000, 0, 1000]), 500)
    bank = mel_bank(RATE, **settings(case))
    _, silence, _ = host_clips(backend, backend.logmel(Clips.packed(values, [500] * 3), bank))
    assert_close(silence, np.full_like(silence, np.log(LOG_FLOOR)), rtol=1e-6)


def test_a_nan_spoils_only_its_own_clip(backend):
    samples = random_clips((300, 300, 300))
    samples[1][150] = np.nan
    results = host_clips(backend, backend.logmel(samples, mel_bank(RATE, **settings("odd"))))
    assert [np.isnan(frames).any() for frames in results] == [False, True, False]
