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
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import IO
from zlib import crc32

import numpy as np

from fastasc.backend.values import Floats
from fastasc.data.audio import DECODING_COST, effort_of
from fastasc.data.files import Sound
from fastasc.errors import InputError

_OUR_NAMES = re.compile(r"[0-9a-f-]{10,}\.(frames|\w+\.draft)")
_LEAST_EFFORT = 2**20
"""A FLAC file of less than 128 kB is decoded in little more time than an entry takes to write."""
_SHAPE = struct.Struct("<II")
_CRC_OF_A_WHOLE_ENTRY = 0x2144DF1C  # of any bytes that are followed by their own CRC
_CODE = (
    *(f"fastasc.{name}" for name in ("data", "frontend", "augment", "backend", "kernels")),
    "soundfile",
)


class Cache:
    """One run's use of the cache. The ``repr`` of ``settings`` holds all that decides the frames.

    Only compressed audio is kept, unless the frames are ``slow`` to compute from any file.
    """

    def __init__(self, settings: object, *, slow: bool = False) -> None:
        megabytes = os.environ.get("FASTASC_CACHE_MB", "").strip() or "2000"
        if not megabytes.isdecimal():
            raise InputError(f"FASTASC_CACHE_MB must be whole megabytes or 0, not {megabytes!r}.")
        self._settings, self._slow, self.limit = settings, slow, int(megabytes) * 10**6
        self.room = self.limit * 7 // 8  # past it, a data set would push out its own first files

    @cached_property
    def folder(self) -> Path | None:
        """None if the cache is off, or there is no folder that only this user can write to."""
        with suppress(OSError, RuntimeError):
            if self.limit:
                (folder := _location().expanduser().absolute()).mkdir(0o700, True, exist_ok=True)
                if folder.stat().st_uid == os.geteuid() and not folder.stat().st_mode & 0o22:
                    return folder
        return None

    @cached_property
    def _method(self) -> bytes:
        """The settings, and a stamp that changes when the code is upgraded, edited or rebuilt."""
        origins = [str(spec.origin) for spec in map(find_spec, _CODE) if spec]
        folders = (each for path in origins for each in os.walk(path.removesuffix("/__init__.py")))
        files = (f"{at}/{n}" for at, _, names in folders for n in names if not n.endswith(".pyc"))
        stamps = sorted((s.st_size, s.st_mtime_ns) for s in map(os.stat, (*origins, *files)))
        return repr((self._settings, np.__version__, stamps)).encode()

    def path_of(self, sound: Sound) -> Path | None:
        """Of a clip's entry. None if the clip is not worth keeping, or cannot be read."""
        if isinstance(sound, Path) and self.limit and (self._slow or _is_slow_to_decode(sound)):
            from hashlib import file_digest  # slow to import

            with suppress(OSError):
                if self.folder and sound.is_file():
                    with sound.open("rb", buffering=0) as file:
                        digest = file_digest(file, "sha256")
                    digest.update(self._method)
                    return self.folder / f"{digest.hexdigest()[:40]}.frames"
        return None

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
    """One clip's frames. Call ``read``; if that misses, ``add`` each block of them."""

    target: Path | None = None
    """Where the blocks that are added will be kept, if they will."""
    _draft: IO[bytes] | None = None

    def __init__(self, cache: Cache, sound: Sound) -> None:
        self._cache, self._sound, self._crc = cache, sound, 0

    def read(self) -> Iterator[Floats] | None:
        """The blocks of frames × values that were stored, if they are whole."""
        if path := self._cache.path_of(self._sound):
            with suppress(OSError, StopIteration):
                next(blocks := self._stored(path))
                return blocks
            self.target = path if self._cache.room > 0 else None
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

    def add(self, block: Floats, *, last: bool) -> None:
        """After the last block the entry is kept, unless the file changed since it was hashed."""
        from tempfile import NamedTemporaryFile  # slow to import

        with suppress(OSError, ValueError):  # the disk is full, or a reader has skipped it
            if (path := self.target) and block.nbytes <= self._cache.room:
                self._cache.room -= block.nbytes
                self._draft = draft = self._draft or NamedTemporaryFile(  # noqa: SIM115
                    prefix=f"{path.stem}.", suffix=".draft", dir=path.parent
                )
                if len(block):
                    draft.write(data := _SHAPE.pack(*block.shape) + block.tobytes())
                    self._crc = crc32(data, self._crc)
                if not last:
                    return
                draft.write(self._crc.to_bytes(4, "little"))
                draft.flush()
                if self._crc and self._cache.path_of(self._sound) == path:
                    Path(draft.name).replace(path)
                    self._cache.trim(path.parent, draft.tell())
        self.skip()

    def skip(self) -> None:
        """Store nothing. Any thread may call this, at any time."""
        self.target = None
        if self._draft:
            with suppress(OSError):
                self._draft.close()


def describe_cache() -> str:
    """Where the cache is and how full, or why there is none."""
    cache = Cache(None)
    if not cache.limit:
        return "off"
    if not cache.folder:
        return f"off, as {_location()} cannot be made, or others can write to it"
    used = sum(size for _, size, _ in _entries_in(cache.folder))
    return f"{cache.folder} ({used / 1e6:,.0f} of {cache.limit / 1e6:,.0f} MB)"


def _is_slow_to_decode(path: Path) -> bool:
    return path.suffix.lower() in DECODING_COST and effort_of(path) >= _LEAST_EFFORT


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
