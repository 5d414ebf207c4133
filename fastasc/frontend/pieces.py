"""Cuts a long signal into pieces whose frames, put end to end, are those of the whole."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fastasc.backend.cpu.spectral_filter import outputs_together
from fastasc.backend.protocol import Backend
from fastasc.backend.values import Array, Clips, Floats
from fastasc.frontend.filters import polyphase
from fastasc.frontend.logmel import LogMel

PIECE_VALUES = 3 * 2**19
"""So that 30 s at 48 kHz is one piece."""
_FFT_POINTS_PER_VALUE = 16


@dataclass(frozen=True, eq=False)
class Piece:
    samples: Floats
    sample_rate: float
    skip: int
    """Once it is resampled, the samples before the centre of its first frame."""
    keep: slice
    """Which of its frames are its own. The others saw its edges, and belong to its neighbours."""
    size: int
    """In values: a measure of the memory and the time that its frames take."""


@dataclass(frozen=True)
class Grid:
    """A piece must start where the resampler's cycle does."""

    sample_rate: float
    stride: int
    """The samples of a cycle."""
    outputs: int
    """The samples that a stride becomes."""
    hop: int
    margin: int
    """How many strides at each cut edge hold frames that see it. They hold at least one."""
    values_per_sample: float

    @property
    def overlap(self) -> int:
        """The samples that a piece shares with the one before."""
        return 2 * self.margin * self.stride

    def size(self, most_seconds: float = math.inf) -> int:
        """The samples that it adds. Long pieces are quicker, but keep live sound waiting."""
        samples = min(PIECE_VALUES / self.values_per_sample, most_seconds * self.sample_rate)
        return max(math.ceil(samples / self.stride), 2 * self.margin + 1) * self.stride

    def piece(self, samples: Floats, position: int, *, last: bool) -> Piece:
        """Of samples from ``position`` in the signal: whole strides, unless they are the last."""
        skip = -(position // self.stride * self.outputs) % self.hop

        def frames_before(strides: int) -> int:
            return -((skip - strides * self.outputs) // self.hop)

        start = frames_before(self.margin) if position else 0
        stop = None if last else frames_before(len(samples) // self.stride - self.margin)
        size = math.ceil(len(samples) * self.values_per_sample)
        return Piece(samples, self.sample_rate, skip, slice(start, stop), size)


@lru_cache(maxsize=16, typed=True)
def grid_of(sample_rate: float, front_end: LogMel) -> Grid:
    resampler, hop = polyphase(sample_rate, front_end.sample_rate), front_end.hop_length
    outputs = outputs_together(resampler)
    stride = outputs * resampler.down // resampler.up
    reach = (front_end.n_fft // 2 + hop + outputs) / outputs + resampler.taps.shape[1] / stride
    per_frame = max(hop, front_end.bands, front_end.n_fft / _FFT_POINTS_PER_VALUE)
    per_sample = max(1, per_frame / hop * outputs / stride)
    return Grid(sample_rate, stride, outputs, hop, math.ceil(reach), per_sample)


def pieces_of(
    blocks_of: Callable[[int, int], Iterator[Floats]], grid: Grid, most_seconds: float = math.inf
) -> Iterator[Piece]:
    """``blocks_of(size, overlap)`` gives the signal as ``AudioFile.blocks`` does."""
    size, overlap = grid.size(most_seconds), grid.overlap
    samples, position = np.empty(0, np.float32), 0
    for samples in blocks_of(size, overlap):
        if len(samples) == size + (overlap if position else 0):
            yield grid.piece(samples, position, last=False)
            samples, position = samples[-overlap:], position + len(samples) - overlap
    yield grid.piece(samples, position, last=True)


def frames_of_pieces(backend: Backend, front_end: LogMel, pieces: Sequence[Piece]) -> list[Array]:
    """Each one's own frames. Those of a sample rate go to the backend together."""
    frames: dict[Piece, Array] = {}
    for rate in {piece.sample_rate for piece in pieces}:
        alike = [piece for piece in pieces if piece.sample_rate == rate]
        signals = [piece.samples for piece in alike]
        joined = np.concatenate(signals) if len(signals) > 1 else signals[0]
        samples = Clips.packed(joined, [len(signal) for signal in signals])
        clips = front_end.frames(backend, samples, rate, [piece.skip for piece in alike])
        frames |= {piece: clips[index][piece.keep] for index, piece in enumerate(alike)}
    return [frames[piece] for piece in pieces]
