"""Labelled clips as rows, stored once, and the normaliser of any choice of them."""

import mmap
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from io import BytesIO
from itertools import compress
from typing import Any, BinaryIO, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastasc.backend.protocol import Backend
from fastasc.backend.values import Array, Clips, Floats, Indices
from fastasc.data.dataset import Clip
from fastasc.frontend.blocks import Batch
from fastasc.learning.schedule import repeats_among

_CLIPS_IN_MEMORY = 256
_LEAST_DEVIATION = 0.01
"""As a share of the bands' mean, so that a band that hardly varies is not blown up.

The share is larger for a few clips, among which some bands agree by chance.
"""


@dataclass(frozen=True, eq=False)
class Examples:
    clips: tuple[Clip, ...]
    frames: Clips
    moments: tuple[NDArray[np.float64], ...]
    """For each clip, 2 × bands: the sums of its values, and of their squares.

    They are mapped like the frames, which they outweigh if clips are short.
    """
    in_memory: bool = False
    """Then they are not mapped, and nothing that is made of them needs a file."""
    activity: Floats | None = None
    """Where the rows are of remixed scenes, the share of each row that each label covers."""
    copies: Clips | None = None
    """For each clip, degraded copies of its rows, in the same array as ``frames``."""

    @property
    def labels(self) -> list[str]:
        return [clip.label for clip in self.clips]

    def at(self, positions: Indices) -> Self:
        """The clips at these positions, without copying their rows."""
        if np.array_equal(positions, np.arange(len(self.clips))):
            return self
        chosen = positions.tolist()
        clips, moments = [self.clips[i] for i in chosen], [self.moments[i] for i in chosen]
        frames, copies = self.frames.take(chosen), self.copies and self.copies.take(chosen)
        return replace(self, clips=(*clips,), frames=frames, moments=(*moments,), copies=copies)

    def augmented(self) -> Self:
        """What a network learns from: the copies, and the clips often enough not to be drowned."""
        if not self.copies:
            return self
        repeats = repeats_among(self.copies.total, self.frames.total)
        frames = self.copies.followed_by(*[self.frames] * repeats)
        return replace(
            self, clips=self.clips * (1 + repeats), frames=frames, moments=(), copies=None
        )

    def with_rows(self, backend: Backend, rows: Iterable[Batch]) -> "Examples":
        """The same clips with new rows, of which each must have some."""
        examples, _, _ = collect_examples(backend, self.clips, rows, in_memory=self.in_memory)
        assert examples
        return examples

    def read_moments(self) -> Iterator[NDArray[np.float64]]:
        """Each clip's ``moments``, without keeping the pages of them all in memory."""
        for number, moments in enumerate(self.moments, start=1):
            yield moments
            if number % _CLIPS_IN_MEMORY == 0:
                _unmap_pages(moments)

    def copies_of(self, others: "Examples") -> list[Clip]:
        """The clips whose sound is also among the others, as equal moments betray."""
        known = {hash(moments.tobytes()) for moments in others.read_moments()}
        pairs = zip(self.clips, self.read_moments(), strict=True)
        return [clip for clip, moments in pairs if hash(moments.tobytes()) in known]

    def held_by(self, backend: Backend) -> Self:
        if not self.copies:
            return replace(self, frames=backend.hold(self.frames))
        both, own = backend.hold(self.frames.followed_by(self.copies)), np.arange(len(self.clips))
        return replace(self, frames=both.take(own), copies=both.take(own + len(own)))

    def normaliser(self, noise: Floats | float = 0.0) -> tuple[Floats, Floats]:
        """The mean and the inverse deviation of each band, over these clips alone.

        ``noise`` is a deviation that they will meet besides, which may dwarf their own.
        """
        mean, square = reduce(np.add, self.read_moments()) / self.frames.total
        deviation = np.sqrt((square - mean**2).clip(0) + noise**2)
        least = max(_LEAST_DEVIATION, 1 / len(self.clips))
        deviation = deviation.clip(least * deviation.mean() or 1)
        return mean.astype(np.float32), (1 / deviation).astype(np.float32)


def collect_examples(
    backend: Backend, clips: Sequence[Clip], rows: Iterable[Batch], *, in_memory: bool = False
) -> tuple[Examples | None, dict[Clip, str], list[Clip]]:
    """The examples, if any clip has rows; why each bad clip cannot be read; and the silent clips.

    Rows stay on a GPU while they fit. Otherwise they go to a mapped file, so that they need not
    fit in memory, unless they are to stay ``in_memory``.
    """
    held: list[Array] = []
    room = backend.spare_bytes // 2  # joining them takes as much again
    spans, copy_spans = np.zeros((2, len(clips), 2), np.int64)  # each clip's start and length
    bad, number, start, total, width = {}, 0, 0, 0, 0
    earlier: Array = 0
    copies: list[Batch] = []  # they wait for the end of a long clip, whose rows must lie together
    with _scratch_file(in_memory) as file, _scratch_file(in_memory) as moments_file:
        for batch in rows:
            moments = earlier
            if len(batch.values):
                moments, width = backend.moments(batch.clips) + earlier, batch.values.shape[1]
                held.append(batch.values)
                room -= batch.values.nbytes
            copies += [batch.copies] if batch.copies else []
            if batch.last and copies:
                held += [each.values for each in copies]
                room -= sum(each.values.nbytes for each in copies)
            while held and room < 0:
                file.write(backend.to_host(held.pop(0)).reshape(-1).data)
            for index, length in enumerate(batch.lengths.tolist()):
                total += length
                if index in batch.problems:
                    bad[clips[number]] = batch.problems[index]
                elif batch.last and total > start:
                    spans[number] = start, total - start
                if batch.last:
                    number, start = number + 1, total
            if batch.last and copies:
                counts = np.sum([each.lengths for each in copies], axis=0).tolist()
                for owner, count in enumerate(counts, number - len(counts)):
                    copy_spans[owner], total = (total, count), total + count
                copies, start = [], total
            earlier = 0 if batch.last else moments
            if batch.last and spans[number - len(batch.lengths) : number].any():
                moments_file.write(moments.data)
        has_rows = spans[:, 1] > 0
        silent = [clip for clip in compress(clips, ~has_rows) if clip not in bad]
        if not (kept := tuple(compress(clips, has_rows))):
            return None, bad, silent
        values = backend.concatenate(held) if held else _mapped(file, np.float32, total, width)
        by_clip = tuple(_mapped(moments_file, np.float64, len(kept), 2, width))

    frames, degraded = Clips(values, *spans[has_rows].T.copy()), None
    if copy_spans.any():  # where a clip has no copies, its first row stands in for them
        starts, lengths = copy_spans[has_rows].T
        degraded = Clips(values, np.where(lengths, starts, frames.starts), lengths.clip(1))
    return Examples(kept, frames, by_clip, in_memory, copies=degraded).held_by(backend), bad, silent


def _unmap_pages(array: Any) -> None:
    """If the array is part of a mapped file, its pages are read again when next needed."""
    while isinstance(array, np.ndarray):
        array = array.base
    if isinstance(array, mmap.mmap):
        array.madvise(mmap.MADV_DONTNEED)


def _mapped(file: BinaryIO, dtype: DTypeLike, *shape: int) -> NDArray[Any]:
    if isinstance(file, BytesIO):
        return np.frombuffer(file.getvalue(), dtype).reshape(shape)
    file.flush()
    return np.asarray(np.memmap(file, dtype, "r", shape=shape))


@contextmanager
def _scratch_file(in_memory: bool) -> Iterator[BinaryIO]:
    """What is mapped of it stays valid after it is closed."""
    try:
        with BytesIO() if in_memory else tempfile.TemporaryFile() as file:
            yield file
    except OSError as error:
        if in_memory or error.filename == tempfile.gettempdir():
            raise
        cause = f"{error.strerror}. Set TMPDIR to a folder with room for the frames"
        raise OSError(error.errno, cause, tempfile.gettempdir()) from error
