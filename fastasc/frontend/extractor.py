"""Turns files into frames. Threads decode ahead while the backend takes many clips at a time."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import TypeAlias

import numpy as np

from fastasc.backend.protocol import Backend
from fastasc.backend.values import Array, Clips, Floats
from fastasc.data.audio import AudioFile, open_audio
from fastasc.data.files import holds_frames
from fastasc.data.frame_files import frame_blocks
from fastasc.errors import InputError
from fastasc.frontend.logmel import LogMel
from fastasc.frontend.pieces import PIECE_VALUES, Piece, pieces_of

_BATCH_VALUES = 2**22
_MOST_DECODERS = 16
_LIVE_SECONDS = 1.0
_PARTS_PER_TASK = 2
"""A task that returns fewer has reached the end of its file."""

_Part: TypeAlias = Piece | Floats | InputError
"""Of a file: samples, ready-made frames, or the reason why there is no more."""


@dataclass(frozen=True)
class Extractor:
    backend: Backend
    front_end: LogMel
    channel: int | None = None
    threads: int | None = None

    def frames_of(self, paths: Sequence[Path]) -> Iterator[Iterator[Array]]:
        """For each file in turn, its frames in blocks, so memory does not grow with its length.

        A bad file's iterator raises an InputError, and the next file is not affected.
        """
        threads = min(self.threads or os.cpu_count() or 1, _MOST_DECODERS)
        parts = _read_ahead(map(self._decode, paths), threads)
        frames = (item for batch in _batches(parts) for item in self._transform(batch))
        for _, items in groupby(frames, itemgetter(0)):
            yield map(_frames_or_raise, items)

    def frames_as_heard(self, audio: AudioFile) -> Iterator[Array]:
        """A live stream's frames in short blocks, each as soon as its samples have come."""
        for piece in pieces_of(audio.blocks, audio.sample_rate, self.front_end, _LIVE_SECONDS):
            yield from map(_frames_or_raise, self._transform([(0, piece)]))

    def _decode(self, path: Path) -> Iterator[_Part]:
        try:
            if holds_frames(path):
                bands = self.front_end.bands
                yield from frame_blocks(path, dims=bands, size=PIECE_VALUES // bands)
            else:
                with open_audio(path, self.channel) as audio:
                    yield from pieces_of(audio.blocks, audio.sample_rate, self.front_end)
        except InputError as error:
            yield error
        except OSError as error:
            yield InputError(f"{error.strerror}.")

    def _transform(self, batch: list[tuple[int, _Part]]) -> list[tuple[int, Array | InputError]]:
        pieces = [part for _, part in batch if isinstance(part, Piece)]
        frames: dict[Piece, Array] = {}
        for rate in {piece.sample_rate for piece in pieces}:
            alike = [piece for piece in pieces if piece.sample_rate == rate]
            signals = [piece.samples for piece in alike]
            samples = Clips.packed(np.concatenate(signals), [len(signal) for signal in signals])
            clips = self.front_end.frames(self.backend, samples, rate)
            frames |= {piece: clips[index][piece.keep] for index, piece in enumerate(alike)}
        return [(file, frames[part] if isinstance(part, Piece) else part) for file, part in batch]


def _read_ahead(files: Iterable[Iterator[_Part]], threads: int) -> Iterator[tuple[int, _Part]]:
    """Each file's index and parts, in order, while threads work on the next few."""
    pool = ThreadPoolExecutor(threads, "fastasc-decode")

    def start(
        file: int, parts: Iterator[_Part]
    ) -> tuple[int, Iterator[_Part], Future[list[_Part]]]:
        return file, parts, pool.submit(list, islice(parts, _PARTS_PER_TASK))

    upcoming = (start(file, parts) for file, parts in enumerate(files))
    try:
        tasks = deque(islice(upcoming, 2 * threads))
        while tasks:
            file, parts, task = tasks.popleft()
            ready = task.result()
            if len(ready) == _PARTS_PER_TASK:
                tasks.appendleft(start(file, parts))
            else:
                tasks.extend(islice(upcoming, 1))
            yield from ((file, part) for part in ready)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _batches(parts: Iterable[tuple[int, _Part]]) -> Iterator[list[tuple[int, _Part]]]:
    batch, values = [], 0
    for file, part in parts:
        batch.append((file, part))
        if not isinstance(part, InputError):
            values += part.samples.size if isinstance(part, Piece) else part.size
        if values >= _BATCH_VALUES:
            yield batch
            batch, values = [], 0
    yield batch


def _frames_or_raise(item: tuple[int, Array | InputError]) -> Array:
    _, frames = item
    if isinstance(frames, InputError):
        raise frames
    return frames
