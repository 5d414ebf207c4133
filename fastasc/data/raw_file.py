"""Reads a file's bytes with few calls to the system, since each hands the GIL to another thread."""

import errno
import os
from pathlib import Path
from typing import Self

from fastasc.errors import InputError

_HEAD_BYTES = 4096
_CAUSES = {
    errno.EISDIR: "There is no audio under this folder.",
    errno.ESPIPE: "It is a pipe. Save the audio to a file first.",
}


class RawFile:
    """One that is not empty, and can be read at any place."""

    def __init__(self, path: Path) -> None:
        self.descriptor, self.position = os.open(path, os.O_RDONLY), 0
        try:
            self._head = os.pread(self.descriptor, _HEAD_BYTES, 0)
            if not self._head:
                raise InputError("The file is empty.")
            self.size = os.lseek(self.descriptor, 0, os.SEEK_END)
        except BaseException as error:
            os.close(self.descriptor)
            if isinstance(error, OSError) and error.errno in _CAUSES:
                raise InputError(_CAUSES[error.errno]) from error
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.descriptor)

    def at(self, start: int, count: int) -> bytes:
        """Fewer bytes at the end."""
        if start + count <= len(self._head):
            return self._head[start : start + count]
        return os.pread(self.descriptor, count, start)

    def read_into(self, out: memoryview) -> int:
        """A ``ReadInto`` that goes on from ``position``."""
        filled = 0
        while filled < len(out):
            if not (count := os.preadv(self.descriptor, [out[filled:]], self.position + filled)):
                break
            filled += count
        self.position += filled
        return filled
