"""Keeps audio files' log-mel frames between runs. Whatever goes wrong here costs only time.

An entry is a key, the blocks of frames, each after its length, and a CRC-32 of it all. The blocks
are those of a fresh run, since later sums depend on where they end.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from stat import S_ISREG
from typing import BinaryIO
from zlib import crc32

import numpy as np

from fastasc.backend.protocol import Backend
from fastasc.backend.values import Array, Floats
from fastasc.data.cache_folder import CacheFolder
from fastasc.data.files import Sound
from fastasc.frontend.logmel import LogMel

_LEAST_EFFORT = 2**20
"""A file that takes less is read again in about the time that an entry takes to write."""
_FINE_TICK, _COARSE_TICK = 10**8, 3 * 10**9
"""Nanoseconds in which a file's clock has surely moved on. FAT counts in steps of two seconds."""
_SAMPLE_BYTES = 512
_LENGTH_BYTES = 8
_CRC_OF_A_WHOLE_ENTRY = 0x2144DF1C
"""Of any bytes that are followed by their own CRC."""
_CODE = ("fastasc.data", "fastasc.frontend", "fastasc.backend", "fastasc.kernels", "soundfile")


class FrameCache:
    """One run's use of the cache."""

    def __init__(self, backend: Backend, front_end: LogMel, channel: int | None) -> None:
        self.backend, self.bands = backend, front_end.bands
        self._settings = replace(front_end, context=1, texture=0, cepstra=0), channel
        self._chosen = CacheFolder.chosen()
        self.room = self._chosen.room if self._chosen else 0
        """Left to this run. Past it, a large data set would push out its own first files."""

    @cached_property
    def folder(self) -> CacheFolder | None:
        return self._chosen if self._chosen and self._chosen.prepare() else None

    @cached_property
    def method(self) -> bytes:
        """All that decides the frames, besides the file."""
        return repr(
            (self._settings, self.backend.processor, np.__version__, _code_stamp())
        ).encode()


class Entry:
    """One file's place in the cache."""

    def __init__(self, cache: FrameCache, audio: Sound, effort: int) -> None:
        self._cache, self._audio, self._effort = cache, audio, effort
        self._missing: tuple[CacheFolder, Path, Path, bytes] | None = None
        """Once ``find`` has missed: the folder, the audio, the entry's file and its key."""

    def find(self) -> Iterator[Floats] | None:
        """The blocks that were kept, if they are whole and of the file as it is now."""
        cache, audio = self._cache, self._audio
        if self._effort < _LEAST_EFFORT or not isinstance(audio, Path):
            return None
        with suppress(OSError):
            status = audio.stat()
            if not (_has_settled(status) and (folder := cache.folder)):
                return None
            name = f"{crc32(cache.method):x}-{status.st_dev:x}-{status.st_ino:x}.frames"
            path, key = folder.path / name, self._key(audio, status)
            if blocks := self._kept(path, key):
                return blocks
            if cache.room > 0:
                _make_edits_show(audio)
                self._missing = folder, audio, path, key
        return None

    def _kept(self, path: Path, key: bytes) -> Iterator[Floats] | None:
        with suppress(OSError), ExitStack() as stack:
            file = stack.enter_context(path.open("rb"))
            if file.read(len(key)) == key and _crc_of_rest(file, key) == _CRC_OF_A_WHOLE_ENTRY:
                self._cache.room -= file.tell()
                with suppress(OSError):
                    os.utime(path)
                stack.pop_all()
                return _blocks_in(file, len(key), self._cache.bands)
        return None

    def keeping(self, blocks: Iterator[Array]) -> Iterator[Array]:
        """The file's blocks. If ``find`` had none, they are kept once the last has come."""
        if self._missing and self._cache.room > 0:
            return self._writing(blocks, *self._missing)
        return blocks

    def _writing(
        self, blocks: Iterator[Array], folder: CacheFolder, audio: Path, path: Path, key: bytes
    ) -> Iterator[Array]:
        draft = _Draft(path, key)
        try:
            for block in blocks:
                self._cache.room -= block.nbytes
                if self._cache.room < 0:
                    draft.discard()
                draft.add(len(block).to_bytes(_LENGTH_BYTES), self._cache.backend.to_host(block))
                yield block
            with suppress(OSError):
                if self._key(audio, audio.stat()) == key:
                    folder.charge(draft.finish())
        finally:
            draft.discard()

    def _key(self, audio: Path, status: os.stat_result) -> bytes:
        """No program can set a file's ctime back. A few samples help where a disk keeps none."""
        with audio.open("rb", buffering=0) as file:
            last = max(status.st_size - _SAMPLE_BYTES, 0)
            samples = [os.pread(file.fileno(), _SAMPLE_BYTES, at) for at in (0, last // 2, last)]
            if _is_on_tmpfs(file):
                samples.append(_crc_of_rest(file).to_bytes(4))
        stamp = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}\n"
        return b"".join([self._cache.method, stamp.encode(), *samples])


class _Draft:
    """An entry being written. After a failure it does nothing, and cannot be finished."""

    def __init__(self, target: Path, key: bytes) -> None:
        self._target = target
        self._path = target.with_suffix(f".{os.urandom(8).hex()}.draft")
        self._file: BinaryIO | None = None
        self._crc = 0
        with suppress(OSError):
            descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            self._file = os.fdopen(descriptor, "wb")
        self.add(key)

    def add(self, *parts: bytes | Array) -> None:
        if self._file is None:
            return
        try:
            for part in parts:
                self._file.write(part)
                self._crc = crc32(part, self._crc)
        except OSError:
            self.discard()

    def finish(self) -> int:
        """Put it in the target's place, and return its size."""
        self.add(self._crc.to_bytes(4, "little"))
        if self._file is None:
            return 0
        size = self._file.tell()
        self._file.close()
        self._path.replace(self._target)
        self._file = None
        return size

    def discard(self) -> None:
        if self._file is not None:
            with suppress(OSError):
                self._path.unlink()
            with suppress(OSError):
                self._file.close()
            self._file = None


def _has_settled(status: os.stat_result) -> bool:
    """Not if it has only just changed, for it could change again with the same times."""
    tick = _FINE_TICK if status.st_ctime_ns % 10**9 else _COARSE_TICK
    return S_ISREG(status.st_mode) and time.time_ns() - status.st_ctime_ns > tick


def _make_edits_show(audio: Path) -> None:
    """A memory map changes its file's times only when it writes to a page that is on disk."""
    with audio.open("rb", buffering=0) as file, suppress(OSError):  # a read-only disk may refuse
        os.fsync(file)


def _is_on_tmpfs(file: BinaryIO) -> bool:
    """There a memory map may never change the times. Only such files can be asked for seals."""
    try:
        fcntl.fcntl(file, fcntl.F_GET_SEALS)
    except (OSError, AttributeError):
        return False
    return True


def _crc_of_rest(file: BinaryIO, start: bytes = b"") -> int:
    crc = crc32(start)
    while data := file.read(2**20):
        crc = crc32(data, crc)
    return crc


def _blocks_in(file: BinaryIO, start: int, bands: int) -> Iterator[Floats]:
    with file:
        file.seek(start)
        while len(length := file.read(_LENGTH_BYTES)) == _LENGTH_BYTES:
            rows = int.from_bytes(length)
            yield np.fromfile(file, np.float32, rows * bands).reshape(rows, bands)


def _code_stamp() -> int:
    """Changes with each version of the code, and also when a clone is edited or rebuilt."""
    files = []
    for spec in filter(None, map(find_spec, _CODE)):
        files.append(str(spec.origin))
        for package in spec.submodule_search_locations or ():
            for folder, _, names in os.walk(package):
                if not folder.endswith("__pycache__"):
                    files += [f"{folder}/{name}" for name in names]
    stamps = zip(files, map(os.stat, files), strict=True)
    return crc32(repr(sorted((file, s.st_size, s.st_mtime_ns) for file, s in stamps)).encode())
