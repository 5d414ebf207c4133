"""A data set: labelled clips, and the folds that came with them."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from io import BytesIO, FileIO
from pathlib import Path
from typing import Self

from fastasc.backend.values import Array
from fastasc.data.files import InMemory, Sound, bytes_in
from fastasc.data.in_memory import as_text, column_of, sounds_of
from fastasc.data.labels import require_one_spelling
from fastasc.data.limits import as_list, require_count
from fastasc.errors import InputError

ORIGIN_FINGERPRINT = "origin_fingerprint"
"""The column of a corpus that tells from which clip each file was made."""
_HIGHEST_FOLD = 10**9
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
    in_memory: InMemory | None = field(default=None, repr=False)
    """If there is such an array, there is no file, and ``path`` is only a name."""

    @property
    def sound(self) -> Sound:
        return self.in_memory or self.path

    @property
    def rank(self) -> tuple[int, Path]:
        """Files are in the order of their names, and arrays in the order given."""
        return self.in_memory.index if self.in_memory else 0, self.path

    @cached_property
    def place(self) -> str:
        """The same for every path that leads to this file."""
        return os.path.realpath(self.path)

    @cached_property
    def fingerprint(self) -> int:
        """64 bits that tell this content from others wherever it lies, and do not reveal it.

        The files of a corpus have those of the clips that they were made from. Models store
        it, so its value must never change.
        """
        from hashlib import blake2b  # prediction does not pay for the import

        if origin := re.fullmatch("0x[0-9a-f]{16}", self.columns.get(ORIGIN_FINGERPRINT, "")):
            return int(origin[0], 16)
        size = bytes_in(self.sound)
        probes = self._bytes_at([size * index // _PROBES for index in range(_PROBES)], _PROBE_BYTES)
        # Probes that repeat have met silence, and may have missed the sound between them.
        content = b"".join(probes) if len({*probes}) == _PROBES else self.digest
        return int.from_bytes(blake2b(size.to_bytes(8) + content, digest_size=8).digest())

    @cached_property
    def glimpse(self) -> bytes:
        """One read that tells most files apart. It is of the middle, as the start is a header."""
        size = bytes_in(self.sound)
        return size.to_bytes(8) + self._bytes_at([size // 2], _GLIMPSE_BYTES)[0] if size else b""

    @cached_property
    def digest(self) -> bytes:
        """Of all the file's bytes."""
        from hashlib import file_digest

        with self._open() as file:
            return file_digest(file, "blake2b").digest()

    def _bytes_at(self, offsets: list[int], count: int) -> list[bytes]:
        parts = []
        with self._open() as file:
            for offset in offsets:
                file.seek(offset)
                parts.append(file.read(count))
        return parts

    def _open(self) -> BytesIO | FileIO:
        return BytesIO(self.in_memory.array.tobytes()) if self.in_memory else FileIO(self.path)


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
        if not all(isinstance(clip, Clip) for clip in as_list(self.clips)):
            raise InputError("Make a Dataset with open_dataset or Dataset.from_arrays.")
        require_one_spelling((clip.label for clip in self.clips), self.source)

    @classmethod
    def from_arrays(
        cls,
        waveforms: Iterable[Array],
        labels: Iterable[str | int],
        sample_rate: float | None = None,
        *,
        groups: Iterable[str | int | None] | None = None,
        folds: Iterable[int | None] | None = None,
    ) -> Self:
        """Mono waveforms of floats, or with no ``sample_rate``, arrays of frames × dims.

        They are not copied, unless they are on a GPU. The other arguments are as a manifest's
        columns: a clip is tested in the fold of its number, and one with None always trains.
        """
        sounds = sounds_of(waveforms, sample_rate)
        if not sounds:
            raise InputError("There are no clips. Give an array for each.")
        named = {"labels": labels, "groups": groups, "folds": folds}
        columns = (column_of(name, values, len(sounds)) for name, values in named.items())
        fold_by_clip = {}
        for sound, label, group, fold in zip(sounds, *columns, strict=True):
            label = as_text("label", sound.index, label)
            group = None if group in (None, "") else as_text("group", sound.index, group).casefold()
            if fold is not None:
                require_count(f"{sound}: Its fold", fold, 0, _HIGHEST_FOLD)
            fold_by_clip[Clip(Path(str(sound)), label, group, in_memory=sound)] = fold
        return cls(Path("The data set"), tuple(fold_by_clip), numbered_folds(fold_by_clip))


def numbered_folds(fold_by_clip: Mapping[Clip, int | None]) -> tuple[Fold, ...]:
    """Each tests the clips that have its number, and trains on the others."""
    return tuple(
        Fold(
            number,
            train=tuple(clip for clip, fold in fold_by_clip.items() if fold != number),
            test=tuple(clip for clip, fold in fold_by_clip.items() if fold == number),
        )
        for number in sorted({fold for fold in fold_by_clip.values() if fold is not None})
    )


def labels_of(clips: Iterable[Clip]) -> tuple[str, ...]:
    return tuple(sorted({clip.label for clip in clips}))
