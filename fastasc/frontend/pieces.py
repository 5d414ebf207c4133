"""Cuts a long signal into pieces whose frames, put end to end, are those of the whole."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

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


def pieces_of(
    blocks_of: Callable[[int, int], Iterator[Floats]],
    sample_rate: int,
    front_end: LogMel,
    most_seconds: float = math.inf,
) -> Iterator[Piece]:
    """``blocks_of(size, overlap)`` gives the signal as ``AudioFile.blocks`` does.

    Long pieces are quicker. ``most_seconds`` keeps them short, for sound that is still being made.
    """
    resampler = polyphase(sample_rate, front_end.sample_rate)
    up, down, hop = resampler.up, resampler.down, front_end.hop_length

    # A piece must start where the resampler's cycle does, and on a frame's centre. A stride of
    # input samples is the shortest distance between two such places.
    together = MIRRORED_OUTPUTS if up == 1 < down else 1
    frames_per_stride = math.lcm(up * together, hop) // hop
    stride = frames_per_stride * hop * down // up
    reach = (front_end.n_fft // 2 + together) * down / up + resampler.taps.shape[1]
    margin = math.ceil(reach / stride)
    values_per_stride = max(stride, frames_per_stride * max(hop, front_end.bands))
    strides = int(min(PIECE_VALUES / values_per_stride, most_seconds * sample_rate / stride))
    size = stride * max(strides, 2 * margin)

    overlap = 2 * margin * stride
    samples, first = np.empty(0, np.float32), 0
    for samples in blocks_of(size, overlap):
        if len(samples) == size + (overlap if first else 0):
            stop = (len(samples) // stride - margin) * frames_per_stride
            yield Piece(samples, sample_rate, slice(first, stop))
            samples, first = samples[-overlap:], margin * frames_per_stride
    yield Piece(samples, sample_rate, slice(first, None))
