"""What a clip can be, a file or an array, and how files are found on disk."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from fastasc.backend.values import Array
from fastasc.data.limits import as_list
from fastasc.errors import InputError

type PathLike = str | os.PathLike[str]

FRAMES_SUFFIX = ".npy"
FOREIGN_SUFFIXES = (".m4a", ".aac", ".mp4", ".3gp", ".amr", ".wma", ".webm")
"""Audio that libsndfile cannot decode. It is found all the same, so that it is reported."""
CLIP_SUFFIXES = (
    *(".wav", ".wave", ".bwf", ".rf64", ".w64", ".aif", ".aiff", ".aifc", ".au", ".snd", ".caf"),
    *(".flac", ".ogg", ".oga", ".opus", ".mp3"),
    *FOREIGN_SUFFIXES,
    FRAMES_SUFFIX,
)
_DOCUMENT_SUFFIXES = (
    ".txt",
    ".md",
    ".csv",
    ".tsv",
    ".json",
    ".pdf",
    ".png",
    ".jpg",
    ".npz",
    ".zip",
)


@dataclass(frozen=True, eq=False)
class InMemory:
    """A NumPy array that stands in for a file."""

    index: int
    array: Array
    sample_rate: int | None
    """Of a mono waveform. Frames × dims have none."""

    def __str__(self) -> str:
        return f"clip {self.index}"

    def read(self) -> Array:
        if not self.array.size:
            raise InputError("It is empty.")
        return self.array


type Sound = Path | InMemory


def names_a_clip(name: str) -> bool:
    return name.lower().endswith(CLIP_SUFFIXES)


def names_a_table(path: PathLike) -> bool:
    return os.fspath(path).lower().endswith((".csv", ".tsv", ".txt")) and not Path(path).is_dir()


def holds_frames(sound: Sound) -> bool:
    if isinstance(sound, InMemory):
        return sound.sample_rate is None
    return sound.name.lower().endswith(FRAMES_SUFFIX)


def bytes_in(sound: Sound) -> int:
    return int(sound.array.nbytes) if isinstance(sound, InMemory) else sound.stat().st_size


def visible_entries(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        visible = [entry for entry in entries if not entry.name.startswith((".", "__MACOSX"))]
    return sorted(visible, key=lambda entry: entry.name)


def clips_under(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """The clips at any depth, in order of name. Links are followed, but not in circles.

    A broken link that may have led to clips is among them, so that it is reported.
    """
    place = folder.resolve()
    if place in above:
        return
    for entry in visible_entries(folder):
        if entry.is_dir():
            yield from clips_under(folder / entry.name, (*above, place))
        elif names_a_clip(entry.name) or is_lost_folder(entry):
            yield folder / entry.name


def is_lost_folder(entry: os.DirEntry[str]) -> bool:
    """Whether it is a broken link that is not named as a clip or a document."""
    is_broken = entry.is_symlink() and not Path(entry).exists()
    return is_broken and not entry.name.lower().endswith(CLIP_SUFFIXES + _DOCUMENT_SUFFIXES)


def as_path(path: PathLike, wanted: str) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"This takes {wanted}, not a value of type {type(path).__name__}.")
    return Path(path)


def as_paths(paths: PathLike | Iterable[PathLike]) -> list[Path]:
    return [as_path(path, "files or folders") for path in as_list(paths)]


def find_clips(paths: Iterable[Path]) -> list[Path]:
    """The paths, with the clips under each folder in its place.

    A folder without any stays, to be reported with the bad files when it is opened.
    """
    clips = []
    for path in paths:
        found = [*clips_under(path)] if path.is_dir() else []
        clips += found or [path]
    return clips
