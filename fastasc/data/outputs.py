"""Writes files so that nothing of the user's is lost, and none is left half written."""

import os
import stat
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO
from zlib import crc32

from fastasc.data.files import PathLike, as_path
from fastasc.data.limits import require_type
from fastasc.data.wording import some_of
from fastasc.errors import InputError


def require_free(path: PathLike | None, *, force: bool, inputs: Iterable[object] = ()) -> None:
    """Refuse, before any work, an output file that cannot be written or would destroy another.

    An existing file is replaced only with ``force``, and never if it is one of the ``inputs``
    under any of its names. Inputs that are not paths, such as a loaded model, are passed over.
    """
    if path is None:
        return
    path = as_path(path, "the path of a file to write")
    folder = Path(os.path.realpath(path)).parent
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {path}: {folder} is not a folder that can be written to.")
    require_all_free([path], force=force, inputs=inputs)


def require_all_free(paths: Iterable[Path], *, force: bool, inputs: Iterable[object] = ()) -> None:
    """``require_free`` for many files, whose folders may still have to be made."""
    require_type("force", force, bool, "True or False")
    existing = [path for path in paths if os.access(path, os.F_OK)]
    if not existing:
        return
    read = {_identity(each) for each in inputs if isinstance(each, str | os.PathLike)}
    for path in existing:
        if not path.is_file():
            raise InputError(f"{path} is a folder or a device. Name a file for the output.")
        if _identity(path) in read:
            raise InputError(f"{path} is one of the inputs. Choose another name for the output.")
    if not force:
        verb, them = ("exists", "it") if len(existing) == 1 else ("exist", "them")
        raise InputError(
            f"{some_of(existing)} {verb} already. "
            f"Choose another name, or use --force (force=True) to replace {them}."
        )


def _identity(path: PathLike) -> tuple[int, int] | None:
    """What all links to a file, and all spellings of its path, have in common."""
    with suppress(OSError):
        status = Path(path).stat()
        return status.st_dev, status.st_ino
    return None


@contextmanager
def replacing(path: Path, *, durable: bool = False) -> Iterator[BinaryIO]:
    """Open a hidden draft, which takes the place and the permissions of ``path`` once it is whole.

    After an error the draft is removed. With ``durable``, it is synced to disk before the swap.
    """
    with drafting(path) as descriptor, open(descriptor, "wb", closefd=False) as file:
        yield file
        if durable:
            file.flush()
            os.fsync(descriptor)


@contextmanager
def drafting(path: Path) -> Iterator[int]:
    """``replacing`` with a bare descriptor, which is much quicker for thousands of small files."""
    target, earlier = path, None
    if os.access(path, os.F_OK, follow_symlinks=False):
        target = Path(os.path.realpath(path))  # a link stays, and what it leads to is replaced
        earlier = target.stat() if target.exists() else None
    draft = f"{hidden_stem(target)}.{os.getpid():x}-{time.time_ns():x}.part"
    try:
        descriptor = os.open(
            draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if earlier else 0o666
        )
        try:
            if earlier:
                _inherit_permissions(descriptor, earlier)
            yield descriptor
        finally:
            os.close(descriptor)
        os.replace(draft, target)  # noqa: PTH105, as Path.replace parses its result, which is slow
    except BaseException as error:
        with suppress(OSError):
            Path(draft).unlink()
        if isinstance(error, OSError) and error.filename in (None, draft):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise


def _inherit_permissions(descriptor: int, earlier: os.stat_result) -> None:
    """As far as this user and this file system allow. Only root can give a file away."""
    for owner, group in ((-1, earlier.st_gid), (earlier.st_uid, -1)):
        with suppress(OSError):
            os.fchown(descriptor, owner, group)
    with suppress(OSError):
        os.fchmod(descriptor, stat.S_IMODE(earlier.st_mode))


def remove_drafts(paths: Collection[Path]) -> None:
    """Remove the drafts that a process left if it was killed while writing one of these files."""
    if drafts := [each for folder in folders_of(paths) for each in folder.glob(".fastasc-*.part")]:
        ours = {*map(hidden_stem, paths)}
        for draft in drafts:
            if str(draft).rsplit(".", 2)[0] in ours:
                draft.unlink(missing_ok=True)


def folders_of(paths: Iterable[Path]) -> list[Path]:
    """Each once. This is much quicker than asking thousands of paths for their parents."""
    return [*map(Path, dict.fromkeys(str(path).removesuffix(path.name) for path in paths))]


def hidden_stem(target: Path) -> str:
    """How the hidden files beside an output begin. Its own name may be too long to add to."""
    name = target.name
    return f"{str(target).removesuffix(name)}.fastasc-{crc32(os.fsencode(name)):08x}"
