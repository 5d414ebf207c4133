"""The folder that keeps frames between runs: where it is, and how it stays within its limit."""

import os
import re
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from fastasc.errors import InputError

_DEFAULT_MEGABYTES = 2000
_OUR_NAMES = re.compile(r"([0-9a-f]+-){2}[0-9a-f]+\.(frames|[0-9a-f]{16}\.draft)")
_TALLY = "fastasc.tally"
"""Has a byte for each block written since the last trim, so that few runs need to list the folder.

Appending is atomic, so processes share it without a lock.
"""
_BLOCK = 4096


@dataclass(frozen=True)
class CacheFolder:
    path: Path
    limit: int
    """In bytes."""

    @classmethod
    def chosen(cls) -> Self | None:
        """As the environment has it. None if the cache is turned off, or there is no home."""
        megabytes = os.environ.get("FASTASC_CACHE_MB", "").strip() or str(_DEFAULT_MEGABYTES)
        if not megabytes.isdecimal():
            raise InputError(
                f"FASTASC_CACHE_MB must be a whole number of megabytes, not {megabytes!r}. "
                "0 turns the cache off."
            )
        with suppress(RuntimeError):
            if limit := int(megabytes) * 10**6:
                return cls(_base().expanduser().absolute() / "log-mel", limit)
        return None

    @property
    def room(self) -> int:
        """What a trim leaves. The rest of the limit is for what is written until the next."""
        return self.limit * 7 // 8

    def prepare(self) -> bool:
        """Make the folder, and say whether it is there and nobody else can put frames in it."""
        try:
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            status = self.path.stat()
        except OSError:
            return False
        return status.st_uid == os.geteuid() and not status.st_mode & 0o022

    def charge(self, size: int) -> None:
        """Note that so many bytes were written, and trim the folder if it may be too full."""
        with (self.path / _TALLY).open("ab") as tally:
            tally.write(bytes(-(-size // _BLOCK)))
            if tally.tell() * _BLOCK > self.limit - self.room:
                tally.truncate(0)
                self._trim()

    def _trim(self) -> None:
        """The least recently used go first. Using an entry sets its time of modification."""
        total = 0
        for _, size, name in sorted(self._files(), reverse=True):
            if (total := total + size) > self.room:
                (self.path / name).unlink(missing_ok=True)

    def _files(self) -> list[tuple[int, int, str]]:
        """Ours alone, each with its last use and its size."""
        files = []
        with suppress(OSError), os.scandir(self.path) as entries:
            for entry in entries:
                if _OUR_NAMES.fullmatch(entry.name) and entry.is_file(follow_symlinks=False):
                    with suppress(FileNotFoundError):  # another process trims too
                        status = entry.stat()
                        files.append((status.st_mtime_ns, status.st_size, entry.name))
        return files

    def __str__(self) -> str:
        used = sum(size for _, size, _ in self._files())
        return f"{self.path} ({used / 1e6:,.0f} of {self.limit / 1e6:,.0f} MB)"


def describe_cache() -> str:
    """Where the cache is and how full, or why there is none."""
    folder = CacheFolder.chosen()
    if folder is None:
        return "off"
    if not folder.prepare():
        return f"off, as {folder.path} cannot be made, or others can write to it"
    return str(folder)


def _base() -> Path:
    if chosen := os.environ.get("FASTASC_CACHE_DIR"):
        return Path(chosen)
    if (xdg := Path(os.environ.get("XDG_CACHE_HOME", ""))).is_absolute():
        return xdg / "fastasc"
    return Path("~/Library/Caches/fastasc" if sys.platform == "darwin" else "~/.cache/fastasc")
