"""The log-mel front end."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from fastasc.backend.cepstra import MOST_COEFFICIENTS
from fastasc.backend.filters import DECIBEL, LOG_FLOOR, Gate, MelBank
from fastasc.backend.multiscale import BACKGROUND_CELLS, GROUP
from fastasc.backend.protocol import Backend
from fastasc.backend.texture import LONGEST_WINDOW, MOST_BANDS
from fastasc.backend.values import Clips
from fastasc.data.frame_files import MOST_DIMS
from fastasc.data.limits import require_count, require_number, require_type
from fastasc.errors import InputError
from fastasc.frontend.filters import mel_bank, mirrored, warn_of_empty_bands
from fastasc.frontend.rows import Frames, Mfccs, Multiscale, Rows, Textures
from fastasc.frontend.source import Source

_BELOW_SILENCE = math.log(LOG_FLOOR / 2)
"""No log-mel is lower. Frames that are must be on another scale."""
_DITHER = -17.0
"""The dither of 16-bit audio stays under this in every band."""
_SHARE_OF_BANDS_WITH_DC = 1 / 15


@dataclass(frozen=True, kw_only=True)
class LogMel(Source):
    """The settings of a log-mel front end, and of the rows that a model reads of its frames.

    The defaults are Xu's: 40 ms frames every 20 ms in 40 bands, read 11 frames at a time.
    ``n_fft``, ``win_length`` and ``hop_length`` are in samples at ``sample_rate``. ``fmin`` and
    ``fmax`` are in hertz, and ``fmax`` defaults to half the sample rate.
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
    """If not 0, a row is the statistics of a window of so many frames. Windows overlap by half."""
    exponent: float = 0.0
    """If not 0, a texture sums up the powers raised to this, in place of their logarithms.

    What lies far below the window's peak, such as hiss or a codec's holes, then counts for little.
    """
    dynamics: bool = False
    """Whether a texture also says how the whole spectrum moves, and how it repeats."""
    cepstra: int = 0
    """If not 0, a row is so many MFCCs from c0 on, with their deltas and accelerations."""
    multiscale: int = 0
    """If not 0, a row is how a cell of so many frames stands out from the running background."""
    background_cells: int = BACKGROUND_CELLS
    """With multiscale rows, a steady sound that lasts so many cells becomes background."""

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
        if self.exponent != 0:
            require_number("An exponent other than 0", self.exponent, 0.01, 1)
        require_type("dynamics", self.dynamics, bool, "true or false")
        require_count("cepstra", self.cepstra, 0, min(self.bands, MOST_COEFFICIENTS))
        if self.texture and self.cepstra:
            raise InputError("A front end has a texture or cepstra, not both. Set one to 0.")
        require_count("multiscale", self.multiscale, 0, 64)
        require_count("background_cells", self.background_cells, 8, 4096)
        if self.multiscale and (self.texture or self.cepstra or self.bands % GROUP):
            raise InputError(
                f"Multiscale rows need a multiple of {GROUP} bands, and no texture or cepstra."
            )
        nyquist = self.sample_rate / 2
        if self.fmax is not None:
            require_number("fmax", self.fmax, 0, math.nextafter(nyquist, math.inf))
        require_number("fmin", self.fmin, 0, nyquist if self.fmax is None else self.fmax)

    @property
    def dims(self) -> int:
        return self.bands

    @property
    def reach(self) -> int:
        return self.n_fft // 2

    @cached_property
    def rows(self) -> Rows:
        if self.multiscale:
            return Multiscale(self.bands, self.multiscale, self.background_cells)
        if self.texture:
            return Textures(self.bands, self.texture, self.exponent, self.dynamics)
        return Mfccs(self.bands, self.cepstra) if self.cepstra else Frames(self.bands)

    @cached_property
    def gate(self) -> Gate:
        """Silence is zeros, dither, or a constant as in A-law, which only the lowest bands hear."""
        return Gate(round(self.bands * _SHARE_OF_BANDS_WITH_DC), _BELOW_SILENCE, _DITHER)

    @property
    def cache_key(self) -> "LogMel":
        frames = replace(self, context=1, texture=0, exponent=0.0, dynamics=False, cepstra=0)
        return replace(frames, multiscale=0, background_cells=BACKGROUND_CELLS)

    @property
    def bank(self) -> MelBank:
        """The analysis window and the mel filters."""
        return _bank_of(self)

    def transform(self, backend: Backend, samples: Clips, bandwidth: float, keep: slice) -> Clips:
        bank = self.bank
        return backend.logmel(samples, mirrored(bank, bandwidth) if bandwidth < 1 else bank)


DEFAULT_FRONT_END = LogMel(bands=60, context=1, texture=200, exponent=0.15, dynamics=True)
"""That of the default recipe: textures of 4 s."""


@lru_cache(maxsize=16)
def _bank_of(settings: LogMel) -> MelBank:
    bank = mel_bank(
        settings.sample_rate,
        n_fft=settings.n_fft,
        win_length=settings.win_length,
        hop_length=settings.hop_length,
        n_mels=settings.bands,
        fmin=settings.fmin,
        fmax=settings.fmax,
        depth=settings.dynamic_range * DECIBEL or math.inf,
    )
    warn_of_empty_bands(bank)
    return bank
