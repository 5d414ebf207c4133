"""A data set: labelled clips, and the folds that came with them."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from fastasc.data.labels import require_one_spelling

ORIGIN_FINGERPRINT = "origin_fingerprint"
"""The column of a corpus that tells from which clip each file was made."""
_GLIMPSE_BYTES = 64
_PROBES, _PROBE_BYTES = 16, 512


@dataclass(frozen=True, eq=False)
class Clip:
    path: Path
    label: str
    group: str | None = None
    """Clips of one group, such as the cuts of one recording, are never split by our folds."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """Its row of the manifest, by heading, and the city and device in a name of TAU's style."""

    @cached_property
    def place(self) -> str:
        """The same for every path that leads to this file."""
        return os.path.realpath(self.path)

    @cached_property
    def fingerprint(self) -> int:
        """64 bits that tell this content from others wherever it lies, and do not reveal it.

        The files of a corpus have those of the clips that they were made from.
        """
        from hashlib import blake2b  # prediction does not pay for the import

        if origin := re.fullmatch("0x[0-9a-f]{16}", self.columns.get(ORIGIN_FINGERPRINT, "")):
            return int(origin[0], 16)
        size, probes = self.path.stat().st_size, []
        with self.path.open("rb", buffering=0) as file:
            for index in range(_PROBES):
                file.seek(size * index // _PROBES)
                probes.append(file.read(_PROBE_BYTES))
        # Probes that repeat have met silence, and may have missed the sound between them.
        content = b"".join(probes) if len({*probes}) == _PROBES else self.digest
        return int.from_bytes(blake2b(size.to_bytes(8) + content, digest_size=8).digest())

    @cached_property
    def glimpse(self) -> bytes:
        """A little of the middle of the file. Its start is a header, and often silence."""
        size = self.path.stat().st_size
        if not size:
            return b""
        with self.path.open("rb") as file:
            file.seek(size // 2)
            return size.to_bytes(8) + file.read(_GLIMPSE_BYTES)

    @cached_property
    def digest(self) -> bytes:
        """Of all the file's bytes."""
        from hashlib import file_digest

        with self.path.open("rb") as file:
            return file_digest(file, "blake2b").digest()


@dataclass(frozen=True)
class Fold:
    number: int
    train: tuple[Clip, ...]
    test: tuple[Clip, ...]


@dataclass(frozen=True)
class Dataset:
    source: Path
    clips: tuple[Clip, ...]
    given_folds: tuple[Fold, ...] = ()

    def __post_init__(self) -> None:
        require_one_spelling((clip.label for clip in self.clips), self.source)


def labels_of(clips: Iterable[Clip]) -> tuple[str, ...]:
    return tuple(sorted({clip.label for clip in clips}))
