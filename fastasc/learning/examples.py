"""Labelled clips as frames, stored once, and the normaliser of any choice of them."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from io import BytesIO
from itertools import groupby
from operator import itemgetter
from typing import Any, BinaryIO, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastasc.backend.protocol import Backend
from fastasc.backend.values import Clips, Floats, Indices
from fastasc.data.dataset import Clip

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

    @property
    def labels(self) -> list[str]:
        return [clip.label for clip in self.clips]

    def take(self, clips: Sequence[Clip]) -> Self:
        """Some of the clips, without copying their frames."""
        index = {clip: position for position, clip in enumerate(self.clips)}
        chosen = [index[clip] for clip in clips]
        moments = tuple(self.moments[position] for position in chosen)
        return replace(self, clips=tuple(clips), frames=self.frames.take(chosen), moments=moments)

    def at(self, positions: Indices) -> Self:
        """The clips at these positions, without copying their frames."""
        if np.array_equal(positions, np.arange(len(self.clips))):
            return self
        chosen = positions.tolist()
        clips, moments = [self.clips[i] for i in chosen], [self.moments[i] for i in chosen]
        return replace(self, clips=(*clips,), frames=self.frames.take(chosen), moments=(*moments,))

    def with_rows(self, pieces: Iterable[tuple[int, Floats]], width: int) -> "Examples":
        """The same clips with new rows, which come in order, each piece after its clip's number."""
        with example_writer(width, in_memory=self.in_memory) as writer:
            for number, own in groupby(pieces, itemgetter(0)):
                writer.add(self.clips[number], (rows for _, rows in own))
            return writer.examples()

    def copies_of(self, others: "Examples") -> list[Clip]:
        """The clips whose sound is also among the others, as equal moments betray."""
        known = {hash(moments.tobytes()) for moments in others.moments}
        pairs = zip(self.clips, self.moments, strict=True)
        return [clip for clip, moments in pairs if hash(moments.tobytes()) in known]

    def held_by(self, backend: Backend) -> Self:
        return replace(self, frames=backend.hold(self.frames))

    def normaliser(self, noise: Floats | float = 0.0) -> tuple[Floats, Floats]:
        """The mean and the inverse deviation of each band, over these clips alone.

        ``noise`` is a deviation that they will meet besides, which may dwarf their own.
        """
        mean, square = reduce(np.add, self.moments) / self.frames.total
        deviation = np.sqrt((square - mean**2).clip(0) + noise**2)
        least = max(_LEAST_DEVIATION, 1 / len(self.clips))
        deviation = deviation.clip(least * deviation.mean() or 1)
        return mean.astype(np.float32), (1 / deviation).astype(np.float32)


class ExampleWriter:
    """Collects frames in a file and maps it, so that they need not fit in memory."""

    def __init__(self, file: BinaryIO, moments_file: BinaryIO, bands: int) -> None:
        self._file, self._moments_file, self._bands = file, moments_file, bands
        self._clips: list[Clip] = []
        self._spans: list[tuple[int, int]] = []
        self._rows = 0

    def add(self, clip: Clip, blocks: Iterable[Floats]) -> int:
        """Return the clip's number of frames. With none, or if ``blocks`` fails, it is left out."""
        start, moments = self._rows, np.zeros((2, self._bands))
        for block in blocks:
            self._file.write(block.reshape(-1).data)
            self._rows += len(block)
            wide = block.astype(np.float64)
            moments += np.einsum("fb->b", wide), np.einsum("fb,fb->b", wide, wide)
        if self._rows > start:
            self._clips.append(clip)
            self._spans.append((start, self._rows - start))
            self._moments_file.write(moments.data)
        return self._rows - start

    def examples(self) -> Examples:
        values = _mapped(self._file, np.float32, self._rows, self._bands)
        moments = _mapped(self._moments_file, np.float64, len(self._clips), 2, self._bands)
        starts, lengths = np.array(self._spans, np.int64).T.copy()
        frames, in_memory = Clips(values, starts, lengths), isinstance(self._file, BytesIO)
        return Examples(tuple(self._clips), frames, tuple(moments), in_memory)


def _mapped(file: BinaryIO, dtype: DTypeLike, *shape: int) -> NDArray[Any]:
    if isinstance(file, BytesIO):
        return np.frombuffer(file.getvalue(), dtype).reshape(shape)
    file.flush()
    return np.asarray(np.memmap(file, dtype, "r", shape=shape))


@contextmanager
def example_writer(bands: int, *, in_memory: bool = False) -> Iterator[ExampleWriter]:
    """On temporary files, unless ``in_memory``. The examples stay valid after they are closed."""
    if in_memory:
        yield ExampleWriter(BytesIO(), BytesIO(), bands)
        return
    try:
        with tempfile.TemporaryFile() as file, tempfile.TemporaryFile() as moments_file:
            yield ExampleWriter(file, moments_file, bands)
    except OSError as error:
        cause = f"{error.strerror}. Set TMPDIR to a folder with room for the frames"
        raise OSError(error.errno, cause, tempfile.gettempdir()) from error
