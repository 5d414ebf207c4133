"""librosa, and soxr, through which it resamples."""

import librosa
import numpy as np

from fastasc.backend.values import LOG_FLOOR, Clips, MelBank
from fastasc.benchmark.timing import Work
from fastasc.benchmark.workloads import SAMPLE_RATE, SOURCE_RATE


def logmel(audio: Clips, bank: MelBank) -> Work:
    """With the filters made once, which librosa's own ``melspectrogram`` does at each call."""

    def one(clip: int) -> np.ndarray:
        spectrum = librosa.stft(
            audio[clip], n_fft=bank.n_fft, hop_length=bank.hop, window=bank.window
        )
        return np.log(bank.filters @ np.abs(spectrum) ** 2 + LOG_FLOOR).T

    return Work(lambda: list(map(one, range(len(audio))))[-1][-1], audio.total / SAMPLE_RATE)


def resampling(audio: Clips) -> Work:
    def one(clip: int) -> np.ndarray:
        return librosa.resample(audio[clip], orig_sr=SOURCE_RATE, target_sr=SAMPLE_RATE)

    return Work(lambda: list(map(one, range(len(audio)))), audio.total / SOURCE_RATE)
