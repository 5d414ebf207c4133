import numpy as np
import pytest

from fastasc.errors import InputError
from fastasc.frontend.filters import mel_bank, polyphase
from tests import reference
from tests.backend.cases import assert_close

XU = {"sample_rate": 16_000, "n_fft": 1024, "win_length": 640, "hop_length": 320, "n_mels": 40}
RATES = [
    (44_100, 16_000),
    (48_000, 16_000),
    (96_000, 8000),
    (22_050, 16_000),
    (8000, 16_000),
    (44_100, 48_000),
    (4411, 1600),
]


@pytest.mark.parametrize(
    "changes",
    [{}, {"n_fft": 883, "win_length": 1}, {"fmin": 1200.0, "fmax": 7000.0, "win_length": 333}],
)
def test_mel_bank_equals_librosas(changes):
    librosa = pytest.importorskip("librosa")
    settings = XU | changes
    bank = mel_bank(**settings)
    window = librosa.filters.get_window("hann", settings["win_length"])
    assert_close(bank.window, librosa.util.pad_center(window, size=bank.n_fft), atol=1e-7)
    limits = {name: changes[name] for name in ("fmin", "fmax") if name in changes}
    filters = librosa.filters.mel(sr=16_000, n_fft=bank.n_fft, n_mels=40, **limits)
    assert_close(bank.filters, filters, rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize(
    "changes",
    [
        {"sample_rate": 0},
        {"sample_rate": float("nan")},
        {"n_fft": 1024.0},
        {"n_fft": 1, "win_length": 1},
        {"win_length": 1025},
        {"hop_length": 0},
        {"n_mels": -1},
        {"fmin": -1.0},
        {"fmin": 500.0, "fmax": 500.0},
        {"fmax": 8001.0},
    ],
    ids=str,
)
def test_bad_mel_settings_are_refused(changes):
    with pytest.raises(InputError):
        mel_bank(**XU | changes)


@pytest.mark.parametrize(("source", "target"), RATES)
def test_passband_is_flat_and_aliases_are_80_db_down(source, target):
    resampler = polyphase(source, target)
    prototype = np.float64(resampler.taps[::-1].T.ravel()) / resampler.up
    size = 16 << len(prototype).bit_length()
    gain = np.abs(np.fft.rfft(prototype, size))
    share_of_nyquist = np.fft.rfftfreq(size, 1 / (source * resampler.up)) / min(source, target) * 2
    assert np.abs(gain[share_of_nyquist <= 0.9] - 1).max() < 2e-4
    assert gain[share_of_nyquist >= 1].max() < 1e-4


@pytest.mark.parametrize(("source", "target"), [*RATES, (44_101, 16_000), (16_000, 16_000)])
def test_a_tone_keeps_its_pitch_and_phase(source, target):
    def tone(rate, count):
        return np.sin(2 * np.pi * 0.31 * min(source, target) / rate * np.arange(count))

    output = reference.resample(tone(source, 6000), polyphase(source, target))
    middle = slice(len(output) // 3, -len(output) // 3)
    assert_close(output[middle], tone(target, len(output))[middle], atol=1e-4)


def test_an_awkward_ratio_is_rounded_to_keep_the_filter_small():
    resampler = polyphase(191_999, 16_001)
    assert resampler.taps.nbytes < 25e6
    assert resampler.up / resampler.down == pytest.approx(16_001 / 191_999, rel=1e-5)


@pytest.mark.parametrize("rates", [(0, 16_000), (16_000, -1), (44_100.5, 16_000), (1, 16_000)])
def test_bad_rates_are_refused(rates):
    with pytest.raises(InputError):
        polyphase(*rates)


def test_filters_are_shared_and_read_only():
    assert mel_bank(**XU) is mel_bank(**XU)
    assert polyphase(3, 2) is polyphase(3, 2)
    with pytest.raises(ValueError, match="read-only"):
        polyphase(3, 2).taps[0, 0] = 1
