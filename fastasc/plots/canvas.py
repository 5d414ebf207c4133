"""A figure that is saved to a file."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from fastasc.data.files import PathLike, replacing
from fastasc.data.wording import some_of
from fastasc.errors import InputError
from fastasc.learning.archive import require_writable_folder

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SUFFIXES = (".png", ".svg", ".pdf")
_DOTS_PER_INCH = 150
_LONGEST_NAME = 32


def require_plotting(path: PathLike) -> None:
    """Refuse, before any work, a plot that could not be made."""
    path = Path(path)
    if not find_spec("matplotlib"):
        raise InputError("Plots need matplotlib, the plot extra: pip install matplotlib")
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"Cannot draw {path}: its name must end in one of {some_of(_SUFFIXES)}.")
    if path.is_dir():
        raise InputError(f"Cannot draw {path}: it is a folder. Choose another name.")
    require_writable_folder(path)


@contextmanager
def figure(path: PathLike, width: float, height: float) -> Iterator[Figure]:
    """A figure of so many inches, which replaces ``path`` once it is drawn. A ``$`` stays text."""
    require_plotting(path)
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context({"text.parse_math": False, "text.usetex": False}):
        drawing = Figure((width, height), dpi=_DOTS_PER_INCH, layout="constrained")
        yield drawing
        with replacing(Path(path)) as file:
            drawing.savefig(file, format=Path(path).suffix[1:].lower())


def caption(name: str) -> str:
    """A user's name for something, on one short line. Its ends are kept, as they tell most."""
    name, half = "".join(c if c.isprintable() else " " for c in name), _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[1 - half :]}"
