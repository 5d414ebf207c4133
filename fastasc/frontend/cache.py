"""Keeps files' frames between runs, under a hash of their content. A failure costs only time.

An entry holds the blocks of a fresh run, since later sums depend on where they end. Each follows
its shape, and a CRC-32 ends the entry.
"""

import os
import re
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from typing import BinaryIO
from zlib import crc32

import numpy as np

from fastasc.backend.values import Floats
from fastasc.data.audio import DECODING_COST
from fastasc.data.containers import RawFile
from fastasc.data.files import Sound
from fastasc.errors import InputError

_DEFAULT_MEGABYTES = 2000
_OUR_NAMES = re.compile(r"[0-9a-f-]{10,}\.(frames|[0-9a-f]{16}\.draft)")
_SHAPE = struct.Struct("<II")
_CRC_OF_A_WHOLE_ENTRY = 0x2144DF1C
"""Of any bytes that are followed by their own CRC."""
_CODE = ("fastasc.data", "fastasc.frontend", "fastasc.backend", "fastasc.kernels", "soundfile")


class Cache:
    """One run's use of the cache folder.

    The ``repr`` of ``settings`` must hold all that decides the frames, besides the file. Only
    compressed audio is kept, unless the frames are ``slow`` to compute from any file.
    """

    def __init__(self, settings: object, *, slow: bool = False) -> None:
        megabytes = os.environ.get("FASTASC_CACHE_MB", "").strip() or str(_DEFAULT_MEGABYTES)
        if not megabytes.isdecimal():
            raise InputError(
                f"FASTASC_CACHE_MB must be a whole number of megabytes, not {megabytes!r}. "
                "0 turns the cache off."
            )
        self._settings, self._slow, self.limit = settings, slow, int(megabytes) * 10**6
        self.room = self.limit * 7 // 8
        """The bytes left to this run. Past them, a data set would push out its own first files."""

    @cached_property
    def folder(self) -> Path | None:
        """None if the cache is off, or there is no folder that only this user can write to."""
        with suppress(OSError, RuntimeError):
            if self.limit:
                (folder := _location().expanduser().absolute()).mkdir(0o700, True, exist_ok=True)
                status = folder.stat()
                return (
                    folder if status.st_uid == os.geteuid() and not status.st_mode & 0o22 else None
                )
        return None

    def entry(self, sound: Sound) -> "Entry":
        """A file's entry. That of a clip which is not worth keeping does nothing."""
        if isinstance(sound, Path) and (self._slow or sound.suffix.lower() in DECODING_COST):
            return Entry(self, sound)
        return Entry(self, None)

    def path_of(self, audio: Path) -> Path | None:
        from hashlib import sha256  # slow to import

        with suppress(OSError, InputError):
            if self.folder:
                with RawFile(audio) as file:
                    digest = sha256(self._method)
                    for block in file.blocks(0, file.size):
                        digest.update(block)
                return self.folder / f"{digest.hexdigest()[:40]}.frames"
        return None

    @cached_property
    def _method(self) -> bytes:
        """The settings, and a stamp that changes when the code is upgraded, edited or rebuilt."""
        files = []
        for spec in filter(None, map(find_spec, _CODE)):
            files.append(str(spec.origin))
            for package in spec.submodule_search_locations or ():
                for folder, _, names in os.walk(package):
                    files += [f"{folder}/{name}" for name in names if not name.endswith(".pyc")]
        stamps = [(status.st_size, status.st_mtime_ns) for status in map(os.stat, sorted(files))]
        return repr((self._settings, np.__version__, crc32(repr(stamps).encode()))).encode()

    def trim(self, folder: Path, added: int) -> None:
        """Once an eighth of the limit has been added, delete the least recently used entries."""
        # A byte for each 4 kB saves most runs from listing the folder. Appending needs no lock.
        with (folder / "fastasc.tally").open("ab") as counter:
            counter.write(bytes(-(-added // 4096)))
            if counter.tell() * 4096 > self.limit // 8:
                counter.truncate(0)
                total = 0
                for _, size, name in sorted(_entries_in(folder), reverse=True):
                    if (total := total + size) > self.limit * 7 // 8:
                        (folder / name).unlink(missing_ok=True)


class Entry:
    """One file's frames. Call ``read``; if that misses, ``add`` each block and then ``finish``."""

    wanted = False
    """Whether ``add`` will store anything."""
    _draft: BinaryIO | None = None
    _crc = 0

    def __init__(self, cache: Cache, audio: Path | None) -> None:
        self._cache, self._audio = cache, audio

    def read(self) -> Iterator[Floats] | None:
        """The blocks of frames × values that were stored, if they are whole."""
        if not (self._audio and (path := self._cache.path_of(self._audio))):
            return None
        with suppress(OSError, StopIteration):
            next(blocks := self._stored(path))
            return blocks
        self._path, self.wanted = path, self._cache.room > 0
        return None

    def _stored(self, path: Path) -> Iterator[Floats]:
        """An empty block if the entry is whole, and then its own."""
        with path.open("rb") as file:
            crc = 0
            while data := file.read(2**20):
                crc = crc32(data, crc)
            if crc == _CRC_OF_A_WHOLE_ENTRY:
                self._cache.room -= file.tell()
                with suppress(OSError):
                    os.utime(path)
                yield np.empty(0, np.float32)
                file.seek(0)
                while len(shape := file.read(_SHAPE.size)) == _SHAPE.size:
                    file.readinto((block := np.empty(_SHAPE.unpack(shape), np.float32)).data)
                    yield block

    def add(self, block: Floats) -> None:
        if self.wanted and len(block):
            self._cache.room -= block.nbytes
            if self._cache.room < 0:
                self.skip()
            self._write(_SHAPE.pack(*block.shape) + block.tobytes())

    def finish(self) -> None:
        """Put the entry in place, unless the file has changed since it was hashed."""
        self._write(self._crc.to_bytes(4, "little"))
        if self.wanted and self._draft and self._audio:
            with suppress(OSError):
                size = self._draft.tell()
                self._draft.close()
                if self._cache.path_of(self._audio) == self._path:
                    Path(self._draft.name).replace(self._path)
                    self._draft = None
                    self._cache.trim(self._path.parent, size)
        self.skip()

    def skip(self) -> None:
        """Store nothing. Any thread may call this, at any time."""
        self.wanted = False
        if draft := self._draft:
            with suppress(OSError):
                Path(draft.name).unlink()
            with suppress(OSError):
                draft.close()

    def _write(self, data: bytes) -> None:
        if self.wanted:
            try:
                if not self._draft:
                    name = self._path.with_suffix(f".{os.urandom(8).hex()}.draft")
                    self._draft = open(name, "xb", opener=partial(os.open, mode=0o600))  # noqa: SIM115
                self._draft.write(data)
                self._crc = crc32(data, self._crc)
            except (OSError, ValueError):  # the disk is full, or another thread has skipped it
                self.skip()


def describe_cache() -> str:
    """Where the cache is and how full, or why there is none."""
    cache = Cache(None)
    if not cache.limit:
        return "off"
    if not cache.folder:
        return f"off, as {_location()} cannot be made, or others can write to it"
    used = sum(size for _, size, _ in _entries_in(cache.folder))
    return f"{cache.folder} ({used / 1e6:,.0f} of {cache.limit / 1e6:,.0f} MB)"


def _location() -> Path:
    if chosen := os.environ.get("FASTASC_CACHE_DIR"):
        return Path(chosen, "log-mel")
    if not (base := Path(os.environ.get("XDG_CACHE_HOME", ""))).is_absolute():
        base = Path("~/Library/Caches" if sys.platform == "darwin" else "~/.cache")
    return base / "fastasc" / "log-mel"


def _entries_in(folder: Path) -> Iterator[tuple[int, int, str]]:
    """The time of last use, the size and the name of each. Other files are never touched."""
    with suppress(OSError), os.scandir(folder) as files:
        for file in files:
            if _OUR_NAMES.fullmatch(file.name) and file.is_file(follow_symlinks=False):
                with suppress(FileNotFoundError):  # another process trims too
                    yield file.stat().st_mtime_ns, file.stat().st_size, file.name
