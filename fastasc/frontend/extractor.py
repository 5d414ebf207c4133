"""Turns files into frames. Threads read ahead, and the backend takes many clips at a time.

On a CPU, a thread also takes the frames of what it has read, while the samples are in its cache.
It does so only for the first minutes of a long file: all the backend's threads share the rest.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby, islice
from operator import itemgetter
from threading import Event

from fastasc.backend.cpu.machine import usable_cores
from fastasc.backend.protocol import Backend
from fastasc.backend.values import Array, Floats
from fastasc.data.audio import AudioFile, effort_of, open_audio
from fastasc.data.files import Sound, holds_frames
from fastasc.data.frame_files import frame_blocks
from fastasc.errors import InputError
from fastasc.frontend.cache import Cache, Entry
from fastasc.frontend.logmel import LogMel
from fastasc.frontend.pieces import PIECE_VALUES, Piece, frames_of_pieces, grid_of, pieces_of

_BATCH_VALUES = 2**22
_SHARE_VALUES = 2**20
"""A thread hands over what it has read once it holds so many samples, or values of frames."""
_LONG_PIECE = 2**18
"""Copying one of so many samples into a batch takes longer than a call of its own."""
_RUN_EFFORT = 2**22
_RUN_FILES = 32
_RUNS_PER_THREAD = 4
_MOST_DECODERS = 6
"""Each may hold 25 MB, and training must stay within 200 MB beside its frames."""
_LIVE_SECONDS = 1.0

type _Run = list[tuple[Sound, int]]
"""Files that one thread reads in turn, each with its effort."""
type _Part = Piece | Floats | InputError
"""Of a file: samples, ready-made frames, or the reason why there is no more."""
type _Item = tuple[Entry, _Part]
"""A part, after the entry that stands for its file."""
type _Batch = list[_Item]
type _Step = Callable[[_Batch], _Batch]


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
        settings = replace(self.front_end, context=1, texture=0, cepstra=0)
        cache = Cache((settings, self.channel, self.backend.processor))
        runs = (self._decode_run(run, cache) for run in _runs(sounds, threads))
        own = self.backend.for_readers(max(min(threads, len(sounds)), 1))
        items = _read_ahead(runs, threads, partial(self._transformed, own) if own else list)
        batches = _batches(items, _BATCH_VALUES)
        frames = chain.from_iterable(self._transformed(self.backend, batch) for batch in batches)
        for entry, results in groupby(frames, itemgetter(0)):
            yield self._storing(entry, (or_raise(result) for _, result in results))

    def _storing(self, entry: Entry, blocks: Iterator[Array]) -> Iterator[Array]:
        try:
            for block in blocks:
                if entry.wanted:
                    entry.add(self.backend.to_host(block))
                yield block
            entry.finish()
        finally:
            entry.skip()

    def frames_as_heard(self, audio: AudioFile) -> Iterator[Array]:
        """A live stream's frames in short blocks, each as soon as its samples have come."""
        grid = grid_of(audio.sample_rate, self.front_end)
        for piece in pieces_of(audio.blocks, grid, _LIVE_SECONDS):
            yield from frames_of_pieces(self.backend, self.front_end, [piece])

    def _decode_run(self, run: _Run, cache: Cache) -> Iterator[_Item]:
        for sound, _ in run:
            entry = cache.entry(sound)
            for part in self._decode(sound, entry):
                yield entry, part

    def _decode(self, sound: Sound, entry: Entry) -> Iterator[_Part]:
        try:
            if holds_frames(sound):
                bands = self.front_end.bands
                yield from frame_blocks(sound, dims=bands, size=PIECE_VALUES // bands)
            elif kept := entry.read():
                yield from kept
            else:
                with open_audio(sound, self.channel) as audio:
                    yield from pieces_of(audio.blocks, grid_of(audio.sample_rate, self.front_end))
                if audio.cut_off:  # so that the next run warns too
                    entry.skip()
        except InputError as error:
            yield error
        except OSError as error:
            yield InputError(f"{error.strerror}.")

    def _transformed(self, backend: Backend, batch: _Batch) -> _Batch:
        """With each piece's frames in its place."""
        pieces = [part for _, part in batch if isinstance(part, Piece)]
        frames = iter(frames_of_pieces(backend, self.front_end, pieces))
        return [(entry, next(frames) if isinstance(part, Piece) else part) for entry, part in batch]


def _runs(sounds: Sequence[Sound], threads: int) -> Iterator[_Run]:
    """Small files go to a thread together, since each is less work than handing it over."""
    most = min(len(sounds) // (_RUNS_PER_THREAD * threads), _RUN_FILES)
    run, total = [], 0
    for sound in sounds:
        run.append((sound, effort := effort_of(sound)))
        total += effort
        if total >= _RUN_EFFORT or len(run) >= most:
            yield run
            run, total = [], 0
    yield run


def _read_ahead(runs: Iterable[Iterator[_Item]], threads: int, first: _Step) -> Iterator[_Item]:
    """Each run's items, in order, while threads work on the next few.

    A thread reads a share of a run at a time, and puts the first of them through ``first``.
    """
    pool, abandoned = ThreadPoolExecutor(threads, "fastasc-decode"), Event()

    def share(batches: Iterator[_Batch], step: _Step) -> tuple[_Batch, Iterator[_Batch] | None]:
        """With the batches that are left, if there may be any."""
        items, room = [], _SHARE_VALUES
        for batch in map(step, batches):
            items += batch
            room -= sum(map(_values_in, batch))
            if room <= 0 or abandoned.is_set():
                return items, batches
        return items, None

    upcoming = (pool.submit(share, _batches(run, PIECE_VALUES), first) for run in runs)
    try:
        tasks = deque(islice(upcoming, threads + 1))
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


def _batches(items: Iterable[_Item], values: int) -> Iterator[_Batch]:
    """A short piece waits for what follows it. Nothing else does."""
    for is_long, group in groupby(items, _is_long):
        alike = iter(group)
        for item in alike:
            batch, room = [item], values - _values_in(item)
            if isinstance(item[1], Piece) and not is_long:
                while room > 0 and (following := next(alike, None)):
                    batch.append(following)
                    room -= _values_in(following)
            yield batch


def _is_long(item: _Item) -> bool:
    return isinstance(item[1], Piece) and len(item[1].samples) >= _LONG_PIECE


def _values_in(item: _Item) -> int:
    return 0 if isinstance(item[1], InputError) else item[1].size


def or_raise(frames: Array | InputError) -> Array:
    if isinstance(frames, InputError):
        raise frames
    return frames
