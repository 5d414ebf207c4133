"""The front end's settings, and what it does to a batch of signals."""

import math
from dataclasses import dataclass

from fastasc.backend.protocol import Backend
from fastasc.backend.values import LOG_FLOOR, Array, Clips, MelBank
from fastasc.data.limits import require_count, require_number
from fastasc.features.filters import mel_bank, polyphase

_SILENCE = math.log(LOG_FLOOR)
_SILENCE_MARGIN = math.log(2)
"""A band within it has less power than the floor: a tenth of 16-bit rounding noise."""


@dataclass(frozen=True, kw_only=True)
class LogMel:
    """Xu's front end by default: 40 ms frames every 20 ms, 40 bands, 11 frames at a time.

    Lengths are in samples, and frequencies in hertz.
    """

    sample_rate: int = 16000
    n_fft: int = 1024
    win_length: int = 640
    hop_length: int = 320
    bands: int = 40
    fmin: float = 0.0
    fmax: float | None = None
    context: int = 11

    def __post_init__(self) -> None:
        require_count("sample_rate", self.sample_rate, 1000, 768_000)
        require_count("n_fft", self.n_fft, 2, 16384)
        require_count("win_length", self.win_length, 2, self.n_fft)
        require_count("hop_length", self.hop_length, 1, 65536)
        require_count("bands", self.bands, 1, 8192)
        require_count("context", self.context, 1, 255)
        nyquist = self.sample_rate / 2
        if self.fmax is not None:
            require_number("fmax", self.fmax, 0, math.nextafter(nyquist, math.inf))
        require_number("fmin", self.fmin, 0, nyquist if self.fmax is None else self.fmax)

    @property
    def bank(self) -> MelBank:
        return mel_bank(
            self.sample_rate,
            n_fft=self.n_fft,
            win_length=self.win_length,
            hop_length=self.hop_length,
            n_mels=self.bands,
            fmin=self.fmin,
            fmax=self.fmax,
        )

    def frames(self, backend: Backend, samples: Clips, sample_rate: int) -> Clips:
        if sample_rate != self.sample_rate:
            samples = backend.resample(samples, polyphase(sample_rate, self.sample_rate))
        return backend.logmel(samples, self.bank)


def without_silence(frames: Array) -> Array:
    """The frames that are not digital silence, wherever they are held. There may be none."""
    if float(frames[:, 0].min()) > _SILENCE + _SILENCE_MARGIN:
        return frames
    return frames[abs(frames - _SILENCE).max(axis=1) > _SILENCE_MARGIN]
