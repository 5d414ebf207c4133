"""Finding clips on disk, and replacing files safely."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, TypeAlias
from zlib import crc32

from fastasc.backend.values import Array
from fastasc.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]

FRAMES_SUFFIX = ".npy"
FOREIGN_SUFFIXES = (".m4a", ".aac", ".mp4", ".3gp", ".amr", ".wma", ".webm")
"""Audio that libsndfile cannot decode. It is found all the same, so that it is reported."""
CLIP_SUFFIXES = (
    *(".wav", ".wave", ".bwf", ".rf64", ".w64", ".aif", ".aiff", ".aifc", ".au", ".snd", ".caf"),
    *(".flac", ".ogg", ".oga", ".opus", ".mp3"),
    *FOREIGN_SUFFIXES,
    FRAMES_SUFFIX,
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


Sound: TypeAlias = Path | InMemory


def names_a_clip(name: str) -> bool:
    return name.lower().endswith(CLIP_SUFFIXES)


def holds_frames(sound: Sound) -> bool:
    if isinstance(sound, InMemory):
        return sound.sample_rate is None
    return sound.suffix.lower() == FRAMES_SUFFIX


def bytes_in(sound: Sound) -> int:
    return int(sound.array.nbytes) if isinstance(sound, InMemory) else sound.stat().st_size


def visible_entries(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        visible = [entry for entry in entries if not entry.name.startswith((".", "__MACOSX"))]
    return sorted(visible, key=lambda entry: entry.name)


def clips_under(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """The clips at any depth, in order of name. Links are followed, but not in circles."""
    place = folder.resolve()
    if place in above:
        return
    for entry in visible_entries(folder):
        if entry.is_dir():
            yield from clips_under(folder / entry.name, (*above, place))
        elif names_a_clip(entry.name):
            yield folder / entry.name


def as_paths(paths: PathLike | Iterable[PathLike]) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [*map(Path, paths)]


def find_clips(paths: Iterable[Path]) -> list[Path]:
    """The paths, with the clips under each folder in its place.

    A folder without any stays, to be reported with the bad files when it is opened.
    """
    clips = []
    for path in paths:
        found = [*clips_under(path)] if path.is_dir() else []
        clips += found or [path]
    return clips


def require_not_an_input(output: Path, inputs: Sequence[Path]) -> None:
    """Under any of its names: a link to an input is that input."""
    if output.exists() and any(path.exists() and path.samefile(output) for path in inputs):
        raise InputError(f"{output} is one of the inputs. Choose another name for the output.")


def require_writable_folder(path: Path) -> None:
    folder = path.resolve().parent
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {path}: {folder} is not a folder that can be written to.")


def require_replaceable(path: Path, kind: str, is_of_kind: Callable[[Path], bool]) -> None:
    """Only an empty file, or an earlier one of the same kind, may be written over."""
    require_writable_folder(path)
    if path.exists() and not (path.is_file() and (not path.stat().st_size or is_of_kind(path))):
        raise InputError(f"{path} exists and is not {kind}, so it is kept. Choose another name.")


@contextmanager
def replacing(path: Path, *, durable: bool = False) -> Iterator[BinaryIO]:
    """A new file that takes the place of ``path`` once it is whole, and if ``durable``, on disk."""
    target = _behind(path)
    draft = target.parent / f"{_draft_stem(target)}.{os.urandom(8).hex()}.part"
    try:
        with draft.open("xb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(draft, target)  # noqa: PTH105, as Path.replace parses its result, which is slow
    except BaseException as error:
        with suppress(OSError):
            draft.unlink()
        if isinstance(error, OSError) and error.filename in (None, str(draft)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise


def remove_drafts(paths: Iterable[Path]) -> None:
    """Those that a process left if it was killed while replacing one of these files."""
    stems = defaultdict(set)
    for target in map(_behind, paths):
        stems[target.parent].add(_draft_stem(target))
    for folder, ours in stems.items():
        for draft in folder.glob(".fastasc-*.part"):
            if draft.name.rsplit(".", 2)[0] in ours:
                draft.unlink(missing_ok=True)


def _behind(path: Path) -> Path:
    """A link stays, and what it leads to is replaced."""
    return path.resolve() if path.is_symlink() else path


def _draft_stem(target: Path) -> str:
    """The name itself may be too long to add to."""
    return f".fastasc-{crc32(os.fsencode(target.name)):08x}"
