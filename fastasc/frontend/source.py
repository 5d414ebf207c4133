"""Where frames come from: audio that a front end transforms, or files of precomputed frames."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from fastasc.backend.cpu.spectral_filter import outputs_together
from fastasc.backend.filters import Gate
from fastasc.backend.protocol import Backend
from fastasc.backend.values import Array, Clips, Floats
from fastasc.data.audio import AudioFile
from fastasc.frontend.blocks import Batch, Halo
from fastasc.frontend.filters import polyphase
from fastasc.frontend.rows import Rows

PIECE_VALUES = 3 * 2**19
"""So that 30 s at 48 kHz is one piece."""


class Piece(NamedTuple):
    """A clip's samples or frames on the host, or a block of them if it is long."""

    values: Floats
    last: bool
    size: int
    """In values: a measure of the memory and the time that its frames take."""
    sample_rate: float | None = None
    """None if the values are frames already."""
    skip: int = 0
    """Once it is resampled, the samples before the centre of its first frame."""
    keep: slice = slice(None)
    """Which of its frames are its own. The others are of its halo."""


def precomputed(blocks: Iterable[Floats]) -> Iterator[Piece]:
    """The pieces of a clip whose frames were made earlier, as in a ``.npy`` file or the cache."""
    for frames, following in pairwise(chain(blocks, [None])):
        assert frames is not None
        yield Piece(frames, following is None, frames.size)


class Source(ABC):
    """A front end: it turns audio into frames, and names the rows that a predictor reads of them.

    Each kind is a frozen dataclass of settings. Frame ``f`` is centred on sample
    ``f * hop_length + shift`` at ``sample_rate``. Resampling, batches, long files and streams are
    done here, so a kind has only to ``transform`` clips.
    """

    sample_rate: int
    hop_length: int
    context: int
    """The number of rows that a network reads at a time."""
    is_slow = False
    """Whether frames take so long that those of uncompressed audio are worth caching too."""

    @property
    @abstractmethod
    def dims(self) -> int:
        """The number of values in a frame."""

    @property
    @abstractmethod
    def reach(self) -> int:
        """How many samples on each side of sample ``f * hop_length`` frame ``f`` depends on."""

    @property
    def shift(self) -> int:
        """The sample on which the first frame is centred."""
        return 0

    @property
    @abstractmethod
    def rows(self) -> Rows:
        """What a predictor reads of the frames."""

    @property
    def gate(self) -> Gate:
        """What tells the frames of digital silence, which are dropped. By default none is."""
        return Gate()

    @property
    def cache_key(self) -> Hashable:
        """A value whose ``repr`` holds all the settings that decide the frames."""
        return self

    @property
    def frame_rate(self) -> float:
        """Frames a second."""
        return self.sample_rate / self.hop_length

    @abstractmethod
    def transform(self, backend: Backend, samples: Clips, bandwidth: float, keep: slice) -> Clips:
        """The frames × dims of clips at ``sample_rate``, end to end.

        ``bandwidth`` is the share of the spectrum that the audio had before it was resampled.
        The frames outside ``keep`` are a halo's, and may hold anything.
        """

    def frames(
        self,
        backend: Backend,
        samples: Clips,
        sample_rate: float,
        skips: Sequence[int] = (),
        keep: slice = slice(None),
    ) -> Clips:
        """The frames of clips at any rate, less ``skips`` samples of each once it is resampled."""
        if sample_rate != self.sample_rate:
            samples = backend.resample(samples, polyphase(sample_rate, self.sample_rate))
        if any(skips):
            samples = Clips(samples.values, samples.starts + skips, samples.lengths - skips)
        return self.transform(backend, samples, min(sample_rate / self.sample_rate, 1), keep)

    def pieces(self, audio: AudioFile, most_seconds: float = math.inf) -> Iterator[Piece]:
        """The audio in pieces. Long ones are quicker, but keep live sound waiting."""
        grid = grid_of(self, audio.sample_rate)
        size, overlap, halo = grid.size(most_seconds), 2 * grid.margin, None
        for samples in audio.blocks(size, overlap):
            if len(samples) == size + (overlap if halo else 0):
                halo = halo or grid.halo()
                yield grid.piece(halo.cut(samples, last=False))
                samples = samples[-overlap:]
        yield grid.piece(halo.cut(samples, last=True)) if halo else grid.whole(samples)

    def frames_of(self, backend: Backend, pieces: Sequence[Piece]) -> Batch:
        """The frames of whole clips or of one block. Each sample rate takes one call."""
        if len(pieces) == 1:
            (piece,) = pieces
            frames = self._frames_alike(backend, pieces).values if len(piece.values) else ()
            return Batch.single(frames[piece.keep], last=piece.last)
        by_rate: dict[float | None, list[int]] = {}
        for index, piece in enumerate(pieces):
            if len(piece.values):
                by_rate.setdefault(piece.sample_rate, []).append(index)
        lengths, starts = np.zeros((2, len(pieces)), np.int64)
        arrays: list[Array] = []
        for indices in by_rate.values():
            clips = self._frames_alike(backend, [pieces[index] for index in indices])
            starts[indices], lengths[indices] = clips.starts + sum(map(len, arrays)), clips.lengths
            arrays.append(clips.values)
        values = backend.concatenate(arrays) if arrays else ()
        if len(arrays) > 1:  # back into the order of the pieces
            values = backend.pack(Clips(values, starts[lengths > 0], lengths[lengths > 0]))
        return Batch(values, lengths)

    def _frames_alike(self, backend: Backend, pieces: Sequence[Piece]) -> Clips:
        signals, rate = [piece.values for piece in pieces], pieces[0].sample_rate
        clips = Clips.packed(backend.concatenate(signals), [*map(len, signals)])
        skips = [piece.skip for piece in pieces]
        return self.frames(backend, clips, rate, skips, pieces[0].keep) if rate else clips

    def rows_of(
        self,
        backend: Backend,
        frames: Batch,
        halo: Halo,
        make: Callable[[Backend, Batch], Batch] | None = None,
    ) -> Batch:
        """The rows of a stream's next frames, less silence.

        ``halo`` is the stream's ``rows.halo()``, and ``make`` stands in for ``rows.of``.
        """
        if len(frames.values) and len(silent := backend.silent_frames(frames.values, self.gate)):
            frames = _without(backend, frames, silent)
        frames = halo.around(frames, backend.concatenate)
        return (make or self.rows.of)(backend, frames) if len(frames.values) else frames


def _without(backend: Backend, frames: Batch, dropped: Array) -> Batch:
    starts, stops = np.append(0, dropped + 1), np.append(dropped, len(frames.values))
    starts, sizes = starts[starts < stops], (stops - starts)[starts < stops]
    values = backend.pack(Clips(frames.values, starts, sizes)) if len(starts) else ()
    lost = np.diff(dropped.searchsorted(frames.lengths.cumsum()), prepend=0)
    return replace(frames, values=values, lengths=frames.lengths - lost)


@dataclass(frozen=True)
class Grid:
    """Where audio may be cut so that its pieces give the frames of the whole, bit for bit."""

    sample_rate: float
    stride: int
    """The samples in a cycle of the resampler. A piece starts where a cycle does."""
    outputs: int
    """The samples that a cycle becomes."""
    hop: int
    margin: int
    """The samples on each side of a cut that hold frames which see it. It is whole cycles."""
    values_per_sample: float

    def halo(self) -> Halo:
        return Halo(self.margin, self.margin, self.stride)

    def size(self, most_seconds: float = math.inf) -> int:
        """The new samples in each piece of a long clip."""
        samples = min(PIECE_VALUES / self.values_per_sample, most_seconds * self.sample_rate)
        return max(math.ceil(samples / self.stride) * self.stride, 2 * self.margin + self.stride)

    def whole(self, samples: Floats) -> Piece:
        return Piece(samples, True, int(len(samples) * self.values_per_sample), self.sample_rate)

    def piece(self, block: Batch) -> Piece:
        """Of samples that have passed through ``halo()``."""
        skip = -(block.position // self.stride * self.outputs) % self.hop

        def frames_before(sample: int) -> int:
            return -((skip - sample // self.stride * self.outputs) // self.hop)

        stop = None if block.last else frames_before(len(block.values) - block.after)
        keep = slice(frames_before(block.before), stop)
        size = int(len(block.values) * self.values_per_sample)
        return Piece(block.values, block.last, size, self.sample_rate, skip, keep)


@lru_cache(maxsize=16, typed=True)
def grid_of(source: Source, sample_rate: float) -> Grid:
    resampler, hop = polyphase(sample_rate, source.sample_rate), source.hop_length
    outputs = outputs_together(resampler)
    stride = outputs * resampler.down // resampler.up
    cycles = (source.reach + hop + outputs) / outputs + resampler.taps.shape[1] / stride
    per_frame = max(hop, source.dims, source.reach / 8)  # to read, to keep and to compute
    per_sample = max(1, per_frame / hop * outputs / stride)
    return Grid(sample_rate, stride, outputs, hop, math.ceil(cycles) * stride, per_sample)
