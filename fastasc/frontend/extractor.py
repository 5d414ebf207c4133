"""Turns files into frames. Threads decode ahead while the backend takes many clips at a time."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, islice
from operator import itemgetter
from typing import TypeAlias

import numpy as np

from fastasc.backend.cpu.machine import usable_cores
from fastasc.backend.protocol import Backend
from fastasc.backend.values import Array, Clips, Floats
from fastasc.data.audio import AudioFile, effort, open_audio
from fastasc.data.files import InMemory, Sound, holds_frames
from fastasc.data.frame_files import frame_blocks
from fastasc.errors import InputError
from fastasc.frontend.cache import Entry, FrameCache
from fastasc.frontend.logmel import LogMel
from fastasc.frontend.pieces import PIECE_VALUES, Piece, pieces_of

_BATCH_VALUES = 2**22
_LONG_PIECE = 2**18
"""Copying one of so many samples into a batch takes longer than a call of its own."""
_RUN_EFFORT = 2**21
_RUN_FILES = 32
_MOST_DECODERS = 16
_LIVE_SECONDS = 1.0

_Part: TypeAlias = Piece | Floats | InputError
"""Of a file: samples, ready-made frames, or the reason why there is no more."""
_Item: TypeAlias = tuple[Entry, _Part]
"""A part, after the entry that stands for its file."""


@dataclass(frozen=True)
class Extractor:
    backend: Backend
    front_end: LogMel
    channel: int | None = None
    threads: int | None = None

    def frames_of(self, sounds: Sequence[Sound]) -> Iterator[Iterator[Array]]:
        """For each file in turn, its frames in blocks, so memory does not grow with its length.

        A bad file's iterator raises an InputError, and the next file is not affected.
        """
        threads = min(self.threads or usable_cores(), _MOST_DECODERS)
        cache = FrameCache(self.backend, self.front_end, self.channel)
        runs = (self._decode_run(run, cache) for run in _runs(sounds))
        batches = _batches(_read_ahead(runs, threads))
        frames = (item for batch in batches for item in self._transform(batch))
        for entry, items in groupby(frames, itemgetter(0)):
            yield entry.keeping(or_raise(result) for _, result in items)

    def frames_as_heard(self, audio: AudioFile) -> Iterator[Array]:
        """A live stream's frames in short blocks, each as soon as its samples have come."""
        for piece in pieces_of(audio.blocks, audio.sample_rate, self.front_end, _LIVE_SECONDS):
            yield self._frames_of_pieces([piece])[piece]

    def _decode_run(self, sounds: list[Sound], cache: FrameCache) -> Iterator[_Item]:
        for sound in sounds:
            entry = Entry(cache, sound)
            for part in self._decode(sound, entry):
                yield entry, part

    def _decode(self, sound: Sound, entry: Entry) -> Iterator[_Part]:
        try:
            if holds_frames(sound):
                bands = self.front_end.bands
                yield from frame_blocks(sound, dims=bands, size=PIECE_VALUES // bands)
            elif kept := entry.find():
                yield from kept
            else:
                with open_audio(sound, self.channel) as audio:
                    yield from pieces_of(audio.blocks, audio.sample_rate, self.front_end)
        except InputError as error:
            yield error
        except OSError as error:
            yield InputError(f"{error.strerror}.")

    def _transform(self, batch: list[_Item]) -> list[tuple[Entry, Array | InputError]]:
        frames = self._frames_of_pieces([part for _, part in batch if isinstance(part, Piece)])
        return [(entry, frames[part] if isinstance(part, Piece) else part) for entry, part in batch]

    def _frames_of_pieces(self, pieces: list[Piece]) -> dict[Piece, Array]:
        frames: dict[Piece, Array] = {}
        for rate in {piece.sample_rate for piece in pieces}:
            alike = [piece for piece in pieces if piece.sample_rate == rate]
            signals = [piece.samples for piece in alike]
            joined = np.concatenate(signals) if len(signals) > 1 else signals[0]
            samples = Clips.packed(joined, [len(signal) for signal in signals])
            clips = self.front_end.frames(self.backend, samples, rate)
            frames |= {piece: clips[index][piece.keep] for index, piece in enumerate(alike)}
        return frames


def _runs(sounds: Iterable[Sound]) -> Iterator[list[Sound]]:
    """Small files go to a thread together, since each is less work than handing it over."""
    run, total = [], 0
    for sound in sounds:
        run.append(sound)
        if isinstance(sound, InMemory):
            total += sound.array.nbytes
        else:
            with suppress(OSError):  # it is reported when the file is opened
                total += effort(sound, sound.stat())
        if total >= _RUN_EFFORT or len(run) == _RUN_FILES:
            yield run
            run, total = [], 0
    yield run


def _read_ahead(runs: Iterable[Iterator[_Item]], threads: int) -> Iterator[_Item]:
    """Each run's items, in order, while threads work on the next few."""
    pool = ThreadPoolExecutor(threads, "fastasc-decode")
    budget = _BATCH_VALUES * 3 // 8  # reached by the second piece, so 30 s at 48 kHz is one task

    def start(run: Iterator[_Item]) -> tuple[Iterator[_Item], Future[list[_Item]]]:
        return run, pool.submit(_take, run, budget)

    upcoming = map(start, runs)
    try:
        tasks = deque(islice(upcoming, threads + 1))
        while tasks:
            run, task = tasks.popleft()
            ready = task.result()
            if sum(_size(part) for _, part in ready) < budget:
                tasks.extend(islice(upcoming, 1))
            else:
                tasks.appendleft(start(run))
            yield from ready
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _batches(items: Iterable[_Item]) -> Iterator[list[_Item]]:
    for is_long, alike in groupby(items, lambda item: _size(item[1]) >= _LONG_PIECE):
        while batch := _take(alike, 1 if is_long else _BATCH_VALUES):
            yield batch


def _take(items: Iterator[_Item], values: int) -> list[_Item]:
    """The next items, until they hold so many values."""
    taken = []
    for entry, part in items:
        taken.append((entry, part))
        if (values := values - _size(part)) <= 0:
            break
    return taken


def _size(part: _Part) -> int:
    if isinstance(part, InputError):
        return 0
    return part.samples.size if isinstance(part, Piece) else part.size


def or_raise(frames: Array | InputError) -> Array:
    if isinstance(frames, InputError):
        raise frames
    return frames
