"""A figure that is saved to a file."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from fastasc.data.files import PathLike, as_path
from fastasc.data.outputs import replacing, require_free
from fastasc.data.wording import shortened, some_of
from fastasc.errors import InputError
from fastasc.extras import require_extra

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SUFFIXES = (".png", ".svg", ".pdf")
_DOTS_PER_INCH = 150
_LONGEST_NAME = 32


def require_free_plot(path: PathLike | None, *, force: bool, inputs: Iterable[object] = ()) -> None:
    """``require_free`` for a plot, which also needs matplotlib and a picture's suffix."""
    if path is None:
        return
    path = as_path(path, "the path of a file as its plot")
    require_extra("plot", "matplotlib", "Plots")
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"Cannot draw {path}: its name must end in one of {some_of(_SUFFIXES)}.")
    require_free(path, force=force, inputs=inputs)


@contextmanager
def figure(path: PathLike, width: float, height: float) -> Iterator[Figure]:
    """A figure of so many inches, which replaces ``path`` once it is drawn. A ``$`` stays text."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context({"text.parse_math": False, "text.usetex": False, "svg.fonttype": "none"}):
        drawing = Figure((width, height), dpi=_DOTS_PER_INCH, layout="constrained")
        yield drawing
        _save(drawing, Path(path))


def _save(drawing: Figure, path: Path) -> None:
    """matplotlib warns of each letter that its font lacks. That is said once, with the way out."""
    with warnings.catch_warnings(record=True, action="always") as caught, replacing(path) as file:
        drawing.savefig(file, format=path.suffix[1:].lower(), bbox_inches="tight")
    messages = {str(warning.message) for warning in caught}
    of_letters = {message for message in messages if message.startswith("Glyph")}
    for message in sorted(messages - of_letters):
        warnings.warn(message, stacklevel=2)
    if of_letters and path.suffix.lower() != ".svg":
        warnings.warn(f"{path} lacks letters that are not in the font. Use .svg.", stacklevel=2)


def caption(name: str) -> str:
    """A user's name for something, on one short line."""
    return shortened("".join(c if c.isprintable() else " " for c in name), _LONGEST_NAME)
