"""Several labels to a clip: joined in one text, or as columns of 0 and 1."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import chain

from fastasc.data.labels import as_label
from fastasc.data.table import Row

_JOINS = ";|,+"
_NUMBER = re.compile(r"-?\d+([.,]\d*)?([eE][-+]?\d+)?")
_WORDS = {"true": True, "yes": True, "x": True, "false": False, "no": False, "": False}


def join_in(labels: Collection[str]) -> str | None:
    """The mark that makes lists of these labels, as ``hum,whistle`` is a list beside ``hum``.

    With a space after the mark it may be a name, such as ``Bus, city`` beside ``Bus``. Then two of
    its parts must be labels by themselves, or the same parts must come in another order.
    """
    for mark in _JOINS:
        parts = {label: frozenset(_parts(label, mark)) for label in labels}
        uses, orders = Counter(chain(*parts.values())), Counter(parts.values())
        alone = {part for names in orders if len(names) == 1 for part in names}
        for label, names in parts.items():
            shared = names & alone or all(uses[name] > 1 for name in names)
            is_name = f"{mark} " in label and not label.startswith("[")
            if len(names) > 1 and (
                len(names & alone) > 1 or orders[names] > 1 if is_name else shared
            ):
                return mark
    return None


def split_labels(labels: Collection[str], *, surely_lists: bool) -> dict[str, tuple[str, ...]]:
    """The tags in each label. As in BirdNET, ``-hum`` beside ``hum`` marks a clip without it."""
    seen = (mark for mark in _JOINS[:3] if surely_lists and any(mark in each for each in labels))
    mark = join_in(labels) or next(seen, None)
    tags = {label: _parts(label, mark) if mark else [label] * bool(label) for label in labels}
    absent = {f"-{tag}" for names in tags.values() for tag in names}
    return {label: tuple(sorted({*names} - absent)) for label, names in tags.items()}


def _parts(label: str, mark: str) -> list[str]:
    """Python and JSON write a list with brackets and quotes."""
    ends = " []'\"" if label.startswith("[") else " "
    return [tag for part in label.split(mark) if (tag := as_label(part.strip(ends)))]


def tag_columns(header: Row, rows: Sequence[Row], taken: Collection[int]) -> dict[int, str]:
    """The columns of 0 and 1, with their headings, if there are two or more."""
    found = {
        column: as_label(heading)
        for column, heading in enumerate(header.cells)
        if heading and column not in taken
        if _are_marks([cell for row in rows if (cell := row.cell(column))])
    }
    return found if len(found) > 1 else {}


def _are_marks(cells: Sequence[str]) -> bool:
    """A stray word is a fault of its row, but other numbers are counts or measurements."""
    others = [cell for cell in cells if mark_in(cell) is None]
    return 2 * len(others) < len(cells) and not any(map(_NUMBER.fullmatch, others))


def mark_in(cell: str) -> bool | None:
    """Whether the cell says that its clip has the tag. None if it says neither."""
    if _NUMBER.fullmatch(cell):
        return {0.0: False, 1.0: True}.get(float(cell.replace(",", ".")))
    return _WORDS.get(cell.lower())
