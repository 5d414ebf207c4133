"""Cuts a long signal into pieces whose frames, put end to end, are those of the whole."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from fastasc.backend.cpu.banded_filter import MIRRORED_OUTPUTS
from fastasc.backend.values import Floats
from fastasc.frontend.filters import polyphase
from fastasc.frontend.logmel import LogMel

PIECE_VALUES = 2**20


@dataclass(frozen=True, eq=False)
class Piece:
    samples: Floats
    sample_rate: int
    keep: slice
    """Which of its frames are its own. The others saw its edges, and belong to its neighbours."""


@dataclass(frozen=True)
class Grid:
    """A piece must start where the resampler's cycle does, and on a frame's centre."""

    sample_rate: float
    stride: int
    """The fewest input samples between two such places."""
    frames_per_stride: int
    margin: int
    """How many strides at each cut edge hold frames that see it."""
    most_strides: int

    @classmethod
    def of(cls, sample_rate: float, front_end: LogMel) -> Self:
        resampler = polyphase(sample_rate, front_end.sample_rate)
        up, down, hop = resampler.up, resampler.down, front_end.hop_length
        together = MIRRORED_OUTPUTS if up == 1 < down else 1
        frames = math.lcm(up * together, hop) // hop
        stride = frames * hop * down // up
        reach = (front_end.n_fft // 2 + together) * down / up + resampler.taps.shape[1]
        most_strides = PIECE_VALUES // max(stride, frames * max(hop, front_end.bands))
        return cls(sample_rate, stride, frames, math.ceil(reach / stride), most_strides)

    @property
    def overlap(self) -> int:
        """The samples that a piece shares with the one before."""
        return 2 * self.margin * self.stride

    def size(self, most_seconds: float = math.inf) -> int:
        """The samples that it adds. Long pieces are quicker, but keep live sound waiting."""
        strides = int(min(self.most_strides, most_seconds * self.sample_rate / self.stride))
        return max(strides * self.stride, self.overlap)

    def own_frames(self, samples: int, *, first: bool, last: bool) -> slice:
        """Of a piece of so many samples: whole strides, unless it is the last."""
        start = 0 if first else self.margin * self.frames_per_stride
        stop = None if last else (samples // self.stride - self.margin) * self.frames_per_stride
        return slice(start, stop)


def pieces_of(
    blocks_of: Callable[[int, int], Iterator[Floats]],
    sample_rate: int,
    front_end: LogMel,
    most_seconds: float = math.inf,
) -> Iterator[Piece]:
    """``blocks_of(size, overlap)`` gives the signal as ``AudioFile.blocks`` does."""
    grid = Grid.of(sample_rate, front_end)
    size, overlap = grid.size(most_seconds), grid.overlap
    samples, first = np.empty(0, np.float32), True
    for samples in blocks_of(size, overlap):
        if len(samples) == size + (0 if first else overlap):
            keep = grid.own_frames(len(samples), first=first, last=False)
            yield Piece(samples, sample_rate, keep)
            samples, first = samples[-overlap:], False
    yield Piece(samples, sample_rate, grid.own_frames(len(samples), first=first, last=True))
