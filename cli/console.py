"""Writes results to stdout, and progress and warnings to stderr."""

import json
import sys
from collections.abc import Sequence
from time import monotonic
from unicodedata import east_asian_width

import click

from fastasc.data.wording import shortened

_WIDTH = 80
_NARROWEST_TEXT = 13
_BAR_WIDTH = 30
_SECONDS_BETWEEN_DRAWS = 0.1


def printable(text: object) -> str:
    """Users' text, with tabs and control characters spelt out so that it cannot break a table."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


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
    _erase_progress()
    click.echo("\n\n".join(paragraphs))


def show_json(value: object) -> None:
    show(json.dumps(value))


def complain(kind: str, message: object) -> None:
    _erase_progress()
    lines = map(printable, str(message).split("\n"))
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
