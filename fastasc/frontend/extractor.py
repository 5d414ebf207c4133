"""Turns files into batches of frames. Threads read ahead, and the backend takes many clips a call.

On a CPU, a thread also takes the frames of what it has read, while the samples are in its cache.
It does so only for the first minutes of a long file: all the backend's threads share the rest.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from threading import Event
from typing import NamedTuple

import numpy as np

from fastasc.backend.cpu.machine import usable_cores
from fastasc.backend.protocol import Backend
from fastasc.data.audio import effort_of, open_audio
from fastasc.data.files import Sound, holds_frames
from fastasc.data.frame_files import frame_blocks
from fastasc.errors import InputError
from fastasc.frontend.blocks import Batch
from fastasc.frontend.cache import Cache, Entry
from fastasc.frontend.source import PIECE_VALUES, Piece, Source, precomputed

_READER_VALUES, _CPU_VALUES, _GPU_VALUES = 3 * 2**17, 2**19, 2**25
"""In a batch: the samples that a reader transforms, the frames from readers, a GPU's samples."""
_LEAST_CLIP_VALUES = 2**12
"""A very short clip counts for so many, since its rows and their sums outweigh its frames."""
_SHARE_VALUES = 2**20
"""A thread hands over what it has read once it holds so many samples, or values of frames."""
_RUN_EFFORT, _RUN_FILES, _RUNS_PER_THREAD = 2**22, 64, 4
_BYTES_FOR_READERS = 150 * 10**6
"""Training must stay within 200 MB beside its rows. Small files leave room for more readers."""
_LEAST_READER_BYTES, _MOST_READER_BYTES = 4 * 10**6, 25 * 10**6
_NOTHING = Piece(np.empty(0, np.float32), last=True, size=0)


class _Item(NamedTuple):
    entry: Entry
    piece: Piece
    whole: bool
    problem: str | None = None


@dataclass(frozen=True)
class Extractor:
    backend: Backend
    source: Source
    channel: int | None = None
    threads: int | None = None
    folder: Path | None = None
    """Where relative paths start, if not in the working directory."""

    def batches(self, sounds: Sequence[Sound]) -> Iterator[Batch]:
        """The frames of the files in order, in memory that does not grow with their length."""
        if folder := self.folder:
            sounds = [folder / sound if isinstance(sound, Path) else sound for sound in sounds]
        efforts = [*map(effort_of, sounds)]
        each = min(_LEAST_READER_BYTES + 3 * max(efforts, default=0), _MOST_READER_BYTES)
        room = _BYTES_FOR_READERS // each
        threads = max(min(self.threads or usable_cores(), room, len(sounds)), 1)
        settings = self.source.cache_key, self.channel, self.backend.processor
        cache = Cache(settings, slow=self.source.is_slow)
        runs = (self._read(run, cache) for run in _runs(sounds, efforts, threads))
        own = self.backend.for_readers(threads)
        first = partial(self._transformed, own) if own else list
        items = _read_ahead(runs, threads, min(room + 1, _RUNS_PER_THREAD * threads), first)
        group: list[_Item] = []
        try:
            for group in _grouped(items, _CPU_VALUES if own else _GPU_VALUES):
                batch = self.source.frames_of(self.backend, [item.piece for item in group])
                self._store(group, batch)
                problems = {index: item.problem for index, item in enumerate(group) if item.problem}
                yield replace(batch, problems=problems)
        finally:
            for item in group:  # a long file may have left its entry half written
                item.entry.skip()

    def _read(self, run: Sequence[Sound], cache: Cache) -> Iterator[_Item]:
        for sound in run:
            entry, first = Entry(cache, sound), True
            try:
                for piece in self._pieces(sound, entry):
                    yield _Item(entry, piece, first and piece.last)
                    first = False
            except (InputError, OSError) as error:
                entry.skip()
                why = f"{error.strerror}." if isinstance(error, OSError) else str(error)
                if self.folder:  # a remedy names the file as the caller did
                    why = why.replace(f"{self.folder}/", "")
                yield _Item(entry, _NOTHING, first, why)

    def _pieces(self, sound: Sound, entry: Entry) -> Iterator[Piece]:
        if holds_frames(sound):
            dims = self.source.dims
            yield from precomputed(frame_blocks(sound, dims=dims, size=PIECE_VALUES // dims))
        elif kept := entry.read():
            yield from precomputed(kept)
        else:
            with open_audio(sound, self.channel) as audio:
                for piece in self.source.pieces(audio):
                    if piece.last:
                        break
                    yield piece
            if audio.cut_off:  # so that the next run warns too
                entry.skip()
            yield piece  # only now, since closing the file may still find it bad

    def _transformed(self, backend: Backend, group: list[_Item]) -> list[_Item]:
        """With each piece's frames in its place."""
        if not any(item.piece.sample_rate for item in group):
            return group
        blocks = self.source.frames_of(backend, [item.piece for item in group]).on_host(backend)
        return [
            _Item(entry, Piece(frames, piece.last, frames.size), whole, problem)
            for (entry, piece, whole, problem), frames in zip(group, blocks, strict=True)
        ]

    def _store(self, group: list[_Item], batch: Batch) -> None:
        if any(item.entry.target for item in group):
            for item, frames in zip(group, batch.on_host(self.backend), strict=True):
                item.entry.add(frames, last=batch.last)


def _runs(sounds: Sequence[Sound], efforts: list[int], threads: int) -> Iterator[Sequence[Sound]]:
    """Small files go to a thread together, since each is less work than handing it over."""
    most = min(len(sounds) // (_RUNS_PER_THREAD * threads), _RUN_FILES)
    start = total = 0
    for stop, effort in enumerate(efforts, 1):
        total += effort
        if total >= _RUN_EFFORT or stop - start >= most or stop == len(sounds):
            yield sounds[start:stop]
            start, total = stop, 0


def _read_ahead(
    runs: Iterable[Iterator[_Item]],
    threads: int,
    ahead: int,
    first: Callable[[list[_Item]], list[_Item]],
) -> Iterator[_Item]:
    """Each run's items, in order, while threads work on so many runs ``ahead``.

    A thread reads a share of a run at a time, and puts the first share through ``first``.
    """
    pool, abandoned = ThreadPoolExecutor(threads, "fastasc-decode"), Event()

    def share(
        groups: Iterator[list[_Item]], step: Callable[[list[_Item]], list[_Item]]
    ) -> tuple[list[_Item], Iterator[list[_Item]] | None]:
        """With the groups that are left, if there may be any."""
        items, room = [], _SHARE_VALUES
        for group in map(step, groups):
            items += group
            room -= sum(item.piece.size for item in group)
            if room <= 0 or abandoned.is_set():
                return items, groups
        return items, None

    upcoming = (pool.submit(share, _grouped(run, _READER_VALUES), first) for run in runs)
    try:
        tasks = deque(islice(upcoming, ahead))
        while tasks:
            ready, rest = tasks.popleft().result()
            if rest:
                tasks.appendleft(pool.submit(share, rest, list))
            else:
                tasks.extend(islice(upcoming, 1))
            yield from ready
    finally:
        abandoned.set()
        pool.shutdown(wait=False, cancel_futures=True)


def _grouped(items: Iterable[_Item], values: int) -> Iterator[list[_Item]]:
    """Whole clips together until they hold so many values, and each block of a long one alone."""
    group: list[_Item] = []
    room = values
    for item in items:
        if group and not item.whole:
            yield group
            group = []
        group.append(item)
        room -= max(item.piece.size, _LEAST_CLIP_VALUES)
        if room <= 0 or not item.whole:
            yield group
            group, room = [], values
    if group:
        yield group
