"""The filters that turn samples into log-mel frames, as they cross the seam."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.values import Array, Floats, Indices, require, require_floats

LOG_FLOOR = 1e-10
"""Added to each band's power before the logarithm."""
DECIBEL = math.log(10) / 10
"""In units of log-mel."""


@dataclass(frozen=True, eq=False)
class Polyphase:
    """A filter that resamples by ``up / down``, where ``up = len(taps)``.

    With ``whole, phase = divmod(n * down, up)``, output ``n`` is the sum over ``t`` of
    ``taps[phase, t] * input[whole - lead + t]``. The input is zero outside its clip.
    """

    taps: Floats
    down: int
    lead: int

    def __post_init__(self) -> None:
        require_floats(self.taps, "Filter taps", 2)
        require(
            self.taps.size and self.down > 0 and 0 <= self.lead < self.taps.shape[1],
            "A resampling filter needs taps, a positive step and a lead within its taps.",
        )

    @property
    def up(self) -> int:
        return len(self.taps)

    def output_lengths[Count: (int, Indices)](self, lengths: Count) -> Count:
        return -(-lengths * self.up // self.down)


@dataclass(frozen=True, eq=False)
class MelBank:
    """An analysis window, padded to the FFT size, and mel filters of bands × bins.

    Frame ``f`` starts at sample ``f * hop - n_fft // 2``; the input is zero outside its clip.
    """

    window: Floats
    hop: int
    filters: Floats
    depth: float = math.inf
    """No band's logarithm lies further than this below that of its frame's loudest."""

    def __post_init__(self) -> None:
        require_floats(self.window, "The window", 1)
        require_floats(self.filters, "Mel filters", 2)
        require(self.n_fft > 1 and self.hop > 0, "The FFT size or the hop is too small.")
        require(
            self.bands and self.filters.shape[1] == self.n_fft // 2 + 1,
            "Mel filters need a column for each bin of the FFT.",
        )

    @cached_property
    def n_fft(self) -> int:
        return len(self.window)

    @cached_property
    def bands(self) -> int:
        return len(self.filters)

    @cached_property
    def spans(self) -> NDArray[np.int32]:
        """For each band, its first bin and the bin after its last. Outside them it is zero."""
        used = self.filters != 0
        first, stop = used.argmax(axis=1), used.shape[1] - used[:, ::-1].argmax(axis=1)
        return np.stack([first, stop * used.any(axis=1)], axis=1).astype(np.int32)

    @cached_property
    def support(self) -> range:
        """The samples outside which the window is zero."""
        used = self.window != 0
        return range(used.argmax(), self.n_fft - used[::-1].argmax())

    @cached_property
    def empty_bands(self) -> int:
        return self.bands - int(np.count_nonzero(self.spans[:, 1]))

    def output_lengths[Count: (int, Indices)](self, lengths: Count) -> Count:
        return (lengths + (self.hop - self.n_fft % 2)) // self.hop


@dataclass(frozen=True)
class Gate:
    """What tells digital silence from sound. The default takes every frame for sound.

    A frame is silent if all its values from ``first_band`` on lie from ``low`` to ``high``.
    """

    first_band: int = 0
    low: float = math.inf
    high: float = -math.inf

    def is_sound(self, frames: Array) -> Array:
        """A boolean for each row of frames × bands."""
        bands = frames[:, self.first_band :]
        return (bands.max(axis=1) > self.high) | (bands.min(axis=1) < self.low)
