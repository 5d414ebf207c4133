"""Records the files that a run has finished, so that the next can go on where it stopped."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from fastasc.data.files import PathLike
from fastasc.data.outputs import hidden_stem

type Stamp = list[int]
type Append = Callable[[str, object], None]


def stamp_of(path: PathLike) -> Stamp | None:
    """What changes when a file is edited or replaced, even if its date is then put back."""
    with suppress(OSError):
        status = os.stat(path)  # noqa: PTH116
        return [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    return None


@dataclass(frozen=True)
class ResumeLog:
    """A hidden file whose lines hold a run's key, a file's name and a value, each ended by a tab.

    Lines are only appended, each in one call, so workers can share the log and a kill spoils at
    most one line. A run sees only the lines that have its own key.
    """

    path: Path
    key: str
    mode: int

    @classmethod
    def of(cls, output: Path, settings: Iterable[object], *, is_folder: bool = False) -> Self:
        """The log inside an output folder, or beside an output file.

        ``settings`` are all that the results depend on, apart from each input file: arrays, or
        values whose ``repr`` is complete. Another installation of fastasc has another key too.
        """
        from hashlib import blake2b  # a run that only prints does not pay for the import

        digest = blake2b(digest_size=12)
        for each in (stamp_of(__file__), *settings):
            digest.update(each.tobytes() if isinstance(each, np.ndarray) else f"{each!a},".encode())
        stem = output / ".fastasc" if is_folder else hidden_stem(output)
        # The log holds results, so it is as private as the output.
        mode = output.stat().st_mode & 0o666 | 0o600 if output.exists() else 0o666
        return cls(Path(f"{stem}.resume").absolute(), digest.hexdigest(), mode)

    @contextmanager
    def appending(self) -> Iterator[Append]:
        """A function that records a JSON value for a name, in place of any earlier one."""
        opened: list[int] = []

        def append(name: str, value: object) -> None:
            if not opened:  # only now, so that a run that finishes nothing leaves nothing
                opened.append(os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, self.mode))
            line = f"\n{self.key}\t{name!a}\t{json.dumps(value)}\t".encode()
            while line:  # on a full disk the first call falls short, and the second says why
                line = line[os.write(opened[0], line) :]

        try:
            yield append
        finally:
            for descriptor in opened:
                os.close(descriptor)

    def read(self, names: Iterable[str]) -> Iterator[Any]:
        """The value of each name, or None. Only one value at a time is in memory."""
        if not self.path.exists():
            yield from (None for _ in names)
            return
        with self.path.open("rb") as file:
            starts, position, key = {}, 0, self.key.encode()
            for line in file:
                fields = line.split(b"\t")
                if len(fields) == 4 and fields[0] == key:
                    starts[fields[1]] = position
                position += len(line)
            for name in names:
                if (start := starts.get(ascii(name).encode())) is None:
                    yield None
                else:
                    file.seek(start)
                    yield json.loads(file.readline().split(b"\t")[2].decode())

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)
