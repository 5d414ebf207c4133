"""The front end's settings, and what it does to a batch of signals."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastasc.backend.cepstra import MOST_COEFFICIENTS, CepstrumLayout
from fastasc.backend.filters import DECIBEL, LOG_FLOOR, MelBank
from fastasc.backend.protocol import Backend
from fastasc.backend.texture import LONGEST_WINDOW, MOST_BANDS, TextureLayout
from fastasc.backend.values import Array, Clips, Floats
from fastasc.data.frame_files import MOST_DIMS
from fastasc.data.limits import require_count, require_number
from fastasc.errors import InputError
from fastasc.frontend.filters import mel_bank, mirrored, polyphase
from fastasc.frontend.rows import CepstrumReader, FrameReader, Reader, TextureReader, rows_of

_BELOW_SILENCE = math.log(LOG_FLOOR / 2)
"""No log-mel is lower. Frames that are must be on another scale."""
_DITHER = -17.0
"""The dither of 16-bit audio stays under this in every band."""
_SHARE_OF_BANDS_WITH_DC = 1 / 15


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
    dynamic_range: float = 100.0
    """Decibels below a frame's loudest band, to which fainter ones are raised. 0 raises none.

    Much further down, a loud pure tone leaves only rounding errors, which differ among devices.
    """
    context: int = 11
    texture: int = 0
    """If not 0, the network reads the statistics of windows of so many frames, half overlapping."""
    cepstra: int = 0
    """If not 0, it reads so many MFCCs from c0 on, with their deltas and accelerations."""

    def __post_init__(self) -> None:
        require_count("sample_rate", self.sample_rate, 1000, 768_000)
        require_count("n_fft", self.n_fft, 2, 16384)
        require_count("win_length", self.win_length, 2, self.n_fft)
        require_count("hop_length", self.hop_length, 1, 65536)
        require_count("bands", self.bands, 1, MOST_DIMS)
        require_number("dynamic_range", self.dynamic_range, 0, 1000)
        require_count("context", self.context, 1, 255)
        require_count("texture", self.texture, 0, LONGEST_WINDOW)
        if self.texture:
            require_count("With a texture, bands", self.bands, 1, MOST_BANDS)
        require_count("cepstra", self.cepstra, 0, min(self.bands, MOST_COEFFICIENTS))
        if self.texture and self.cepstra:
            raise InputError("A front end has a texture or cepstra, not both. Set one to 0.")
        nyquist = self.sample_rate / 2
        if self.fmax is not None:
            require_number("fmax", self.fmax, 0, math.nextafter(nyquist, math.inf))
        require_number("fmin", self.fmin, 0, nyquist if self.fmax is None else self.fmax)

    @property
    def width(self) -> int:
        """Of a row that the network reads: a frame, its cepstra, or a texture."""
        return self.layout.width if self.layout else self.bands

    @property
    def frames_per_row(self) -> int:
        """From one row to the next."""
        return -(-self.texture // 2) or 1

    @property
    def decibel(self) -> Floats:
        """How a row moves when the sound is 1 dB louder."""
        level = self.layout.level_direction if self.layout else np.ones(self.bands, np.float32)
        return level * np.float32(DECIBEL)

    @property
    def resolution(self) -> float:
        """Differences in a row that mean little, however steady the training sounds were."""
        return 0.2 if self.texture else 0.0

    @cached_property
    def layout(self) -> TextureLayout | CepstrumLayout | None:
        """Of a row, unless that is a frame as it is."""
        if self.texture:
            return TextureLayout(self.bands)
        return CepstrumLayout(self.bands, self.cepstra) if self.cepstra else None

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
            depth=self.dynamic_range * DECIBEL or math.inf,
        )

    def frames(
        self, backend: Backend, samples: Clips, sample_rate: float, skips: Sequence[int] = ()
    ) -> Clips:
        """``skips`` are dropped from the start of each clip once it has the front end's rate."""
        if sample_rate != self.sample_rate:
            samples = backend.resample(samples, polyphase(sample_rate, self.sample_rate))
        if any(skips):
            samples = Clips(samples.values, samples.starts + skips, samples.lengths - skips)
        share = sample_rate / self.sample_rate
        return backend.logmel(samples, mirrored(self.bank, share) if share < 1 else self.bank)

    def rows(self, backend: Backend, frames: Iterable[Array]) -> Iterator[Array]:
        """What the network reads of one clip, block by block. Silence gives nothing."""
        return rows_of(self.reader(backend), filter(len, map(without_silence, frames)))

    def reader(self, backend: Backend) -> Reader:
        """At the start of a clip."""
        if isinstance(self.layout, TextureLayout):
            return TextureReader(backend, self.layout, self.texture, self.frames_per_row)
        return CepstrumReader(backend, self.layout) if self.layout else FrameReader()


def is_sound(frames: Array) -> Array:
    """Which frames are more than digital silence: zeros, dither, or a constant as in A-law."""
    bands = _clear_of_dc(frames)
    return (bands.max(axis=1) > _DITHER) | (bands.min(axis=1) < _BELOW_SILENCE)


def without_silence(frames: Array) -> Array:
    """The frames of sound, wherever they are held. There may be none."""
    if float(_clear_of_dc(frames)[:, 0].min()) > _DITHER:
        return frames
    return frames[is_sound(frames)]


def _clear_of_dc(frames: Array) -> Array:
    return frames[:, round(frames.shape[1] * _SHARE_OF_BANDS_WITH_DC) :]
