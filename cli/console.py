"""Writes results to stdout and all else to stderr. No control code in a name gets through."""

import json
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from time import monotonic
from unicodedata import east_asian_width

import click

from fastasc.data.wording import shortened

_WIDTH = 80
_NARROWEST_TEXT = 13
_BAR_WIDTH = 30
_SECONDS_BETWEEN_DRAWS = 0.1
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
"""What a terminal obeys, apart from tabs and line ends: escape codes, and changes of direction."""


def printable(text: object) -> str:
    """Users' text, with tabs and control characters spelt out so that it cannot break a table."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def without_controls(text: str) -> str:
    """The text with its control codes spelt out. Tabs and line ends stay."""
    return _CONTROLS.sub(lambda control: ascii(control[0])[1:-1], text)


def table(rows: Sequence[Sequence[object]], *, left: int = 1) -> str:
    """The first ``left`` columns are aligned left, and the others right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(width_of, column)) for column in zip(*cells, strict=True)]
    return "\n".join(aligned(row, widths, left=left) for row in cells)


def aligned(cells: Sequence[str], widths: Sequence[int], *, left: int) -> str:
    """A row of a table, of cells that are printable."""
    padded = []
    for column, (cell, width) in enumerate(zip(cells, widths, strict=True)):
        padding = " " * (width - width_of(cell))
        padded.append(cell + padding if column < left else padding + cell)
    return "  ".join(padded).rstrip()


def fitted_table(rows: Sequence[Sequence[object]], *, left: int = 1) -> str:
    """A table whose longest texts lose their middles until it fits, or are too short to read."""
    for length in range(_WIDTH, _NARROWEST_TEXT - 1, -1):
        text = table([[shortened(printable(c), length) for c in row] for row in rows], left=left)
        if fits(text):
            break
    return text


def fits(text: str) -> bool:
    return max(map(width_of, text.splitlines())) <= _WIDTH


def width_of(text: str) -> int:
    """On a terminal, where a Chinese or Japanese character takes two columns."""
    if text.isascii():
        return len(text)
    return len(text) + sum(east_asian_width(c) in ("W", "F") for c in text)


def show(*paragraphs: str) -> None:
    """Print text for people to read, in the encoding of stdout."""
    _erase_progress()
    click.echo(without_controls("\n\n".join(paragraphs)))


def show_data(text: str) -> None:
    """Print text for programs to read. It is UTF-8, as in a file, so that no name is changed."""
    _erase_progress()
    click.echo(without_controls(text).encode(errors="backslashreplace"))


def show_json(value: object) -> None:
    show_data(json.dumps(value))


def notify(kind: str, message: object) -> None:
    """Print ``kind: message`` to stderr."""
    lines = map(printable, str(message).split("\n"))
    with suppress(OSError):  # a terminal that has hung up must not stop the work
        _erase_progress()
        click.echo(f"{kind}: " + "\n".join(lines), err=True)


class ProgressBar:
    """One line on a terminal, redrawn in place. Logs and pipes get nothing."""

    def __init__(self) -> None:
        self._started = self._drawn = monotonic()
        self._task, self._done_before = "", 0

    def __call__(self, task: str, done: int, total: int) -> None:
        now = monotonic()
        if not done or task != self._task:  # a resumed run starts part of the way
            self._started, self._task, self._done_before = now, task, done
        if now - self._drawn < _SECONDS_BETWEEN_DRAWS or not sys.stderr.isatty():
            return
        self._drawn = now
        share = done / max(total, 1)
        bar = ("#" * round(_BAR_WIDTH * share)).ljust(_BAR_WIDTH, "-")
        since = done - self._done_before
        left = f"{(now - self._started) * (total - done) / since:.0f} s left" if since else ""
        click.echo(f"\r{task:<8} [{bar}] {share:4.0%}  {left}\x1b[K", nl=False, err=True)


def _erase_progress() -> None:
    if sys.stderr.isatty():
        click.echo("\r\x1b[K", nl=False, err=True)
