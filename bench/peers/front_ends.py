"""Decoding, resampling and log-mel on a CPU, of one waveform at a time."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import audioflux
import librosa
import numpy as np
import scipy.fft
import soundfile
import soxr
import torch
from audioflux.type import SpectralFilterBankNormalType
from numpy.lib.stride_tricks import sliding_window_view

from fastasc import LogMel
from fastasc.backend.filters import LOG_FLOOR, MelBank
from fastasc.backend.values import Floats
from fastasc.benchmark.workloads import SAMPLE_RATE
from peers.with_torch import stft_logmel


@dataclass(frozen=True)
class Mel:
    of: Callable[[Floats], Floats]
    bank: MelBank
    """The window and the filters that it applies."""


def read(path: Path) -> tuple[Floats, int]:
    """A product is some twenty times faster than ``mean(axis=1)``."""
    samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    return samples @ np.full(samples.shape[1], 1 / samples.shape[1], np.float32), rate


def resample(samples: Floats, rate: int) -> Floats:
    """At the lowest quality that keeps as wide a band as fastasc does."""
    return samples if rate == SAMPLE_RATE else soxr.resample(samples, rate, SAMPLE_RATE, "MQ")


def mels(front_end: LogMel) -> dict[str, Mel]:
    """Each makes its filters once, which librosa's own ``melspectrogram`` does at every call."""
    bank = front_end.bank
    stft, twice = stft_logmel(bank, "cpu"), np.repeat(bank.filters.T, 2, axis=0)

    def with_scipy(samples: Floats) -> Floats:
        frames = sliding_window_view(np.pad(samples, bank.n_fft // 2), bank.n_fft)[:: bank.hop]
        parts = scipy.fft.rfft(frames * bank.window, overwrite_x=True).view(np.float32)
        return np.log(np.square(parts, out=parts) @ twice + LOG_FLOOR)

    def with_librosa(samples: Floats) -> Floats:
        spectrum = librosa.stft(samples, n_fft=bank.n_fft, hop_length=bank.hop, window=bank.window)
        return np.log(bank.filters @ np.abs(spectrum) ** 2 + LOG_FLOOR).T

    return {
        "torch.stft": Mel(lambda samples: stft(torch.from_numpy(samples)).numpy(), bank),
        "audioFlux": _audioflux(front_end),
        "SciPy": Mel(with_scipy, bank),
        "librosa": Mel(with_librosa, bank),
    }


def _audioflux(front_end: LogMel) -> Mel:
    """It has only HTK's mel scale, and a window as long as the FFT. Neither changes the cost."""
    rate, n_fft, bands = front_end.sample_rate, front_end.n_fft, front_end.bands

    class Own(threading.local):
        def __init__(self) -> None:
            self.mel = audioflux.MelSpectrogram(
                bands,
                rate,
                radix2_exp=n_fft.bit_length() - 1,
                slide_length=front_end.hop_length,
                normal_type=SpectralFilterBankNormalType.BAND_WIDTH,
            )

    own, filters = Own(), librosa.filters.mel(sr=rate, n_fft=n_fft, n_mels=bands, htk=True)
    return Mel(
        lambda samples: np.log(own.mel.spectrogram(np.pad(samples, n_fft // 2)) + LOG_FLOOR).T,
        replace(replace(front_end, win_length=n_fft).bank, filters=filters),
    )
