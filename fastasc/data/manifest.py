"""Reads a table of clips, finding its columns by their headings or by what they hold."""

import re
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from fastasc.data.files import names_a_clip
from fastasc.data.labels import as_label
from fastasc.data.table import Row, as_heading, read_table
from fastasc.errors import InputError

# In order of preference.
FILE_HEADINGS = ("filename", "filepath", "path", "file", "fname", "audio", "slicefilename")
LABEL_HEADINGS = ("label", "scenelabel", "scene", "category", "classname", "class", "target")
FOLD_HEADINGS = ("fold",)
GROUP_HEADINGS = ("group", "recording", "identifier", "srcfile", "fsid")

_FOLD = re.compile(r"(?:fold)?[ _]?(\d{1,9})(?:[.,]0*)?", re.IGNORECASE)


@dataclass(frozen=True)
class Entry:
    """A row of a manifest. What the manifest has no column for is None."""

    line: int
    file: str
    label: str | None
    fold: int | None
    group: str | None


@dataclass(frozen=True)
class _Columns:
    file: int
    label: int | None
    fold: int | None
    group: int | None
    count: int


def read_manifest(path: Path, label_column: str | None = None) -> list[Entry]:
    rows = read_table(path)
    preamble = list(takewhile(lambda row: not any(map(names_a_clip, row.cells)), rows))
    if len(preamble) == len(rows):
        raise InputError(
            f"{path} names no audio or .npy file. A manifest has a row a clip, "
            "with its file name, extension included, and its label."
        )
    label_headings = LABEL_HEADINGS if label_column is None else (as_heading(label_column),)
    known = {*FILE_HEADINGS, *label_headings, *FOLD_HEADINGS, *GROUP_HEADINGS}

    def known_headings(row: Row) -> int:
        return len(known.intersection(map(as_heading, row.cells)))

    first = rows[len(preamble)]
    header = max(reversed(preamble), key=known_headings, default=None)
    if header and (known_headings(header) or len(header.cells) > 1):
        rows = [row for row in rows if row.line > header.line and row.cells != header.cells]
        columns = _columns_by_heading(path, header, first, label_headings)
    elif label_column is not None:
        raise InputError(f"{path} has no header, so it has no column {label_column!r}.")
    else:
        rows = rows[len(preamble) :]
        columns = _columns_by_content(rows)
    return [_entry(path, row, columns) for row in rows]


def _columns_by_heading(
    path: Path, header: Row, first: Row, label_headings: tuple[str, ...]
) -> _Columns:
    headings = [as_heading(cell) for cell in header.cells]

    def find(names: tuple[str, ...]) -> int | None:
        name = next((name for name in names if name in headings), None)
        if name is not None and headings.count(name) > 1:
            raise InputError(f"{path}, line {header.line}: two columns are headed {name!r}.")
        return None if name is None else headings.index(name)

    file, label = find(FILE_HEADINGS), find(label_headings)
    if file is None or not names_a_clip(first.cell(file)):
        file = _file_column(first)
    if label is None and len(headings) > 1:
        raise InputError(
            f"{path}, line {header.line}: no column is headed {label_headings[0]!r}. "
            f"Use --label-column to name one of {', '.join(map(repr, header.cells))}."
        )
    return _Columns(file, label, find(FOLD_HEADINGS), find(GROUP_HEADINGS), len(headings))


def _columns_by_content(rows: list[Row]) -> _Columns:
    """The file, then its label; then its fold, if that column counts from 1; then its group."""
    file, count = _file_column(rows[0]), len(rows[0].cells)
    label, fold, group, *_ = *range(file + 1, count), *reversed(range(file)), None, None, None
    values = {row.cell(fold) for row in rows}
    if values != {str(number + 1) for number in range(len(values))}:
        fold, group = None, fold
    return _Columns(file, label, fold, group, count)


def _file_column(row: Row) -> int:
    return [names_a_clip(cell) for cell in row.cells].index(True)


def _entry(path: Path, row: Row, columns: _Columns) -> Entry:
    def fault(cause: str) -> InputError:
        return InputError(f"{path}, line {row.line}: {cause}")

    if len(row.cells) > columns.count:
        raise fault(
            f"there are {len(row.cells)} cells, not {columns.count}. "
            "Put quotes around a value that holds the separator."
        )
    for name, column in (("file", columns.file), ("label", columns.label), ("fold", columns.fold)):
        if column is not None and not row.cell(column):
            raise fault(f"the {name} is missing. Fill it in, or remove the row.")
    fold = _FOLD.fullmatch(row.cell(columns.fold))
    if columns.fold is not None and not fold:
        raise fault(f"the fold {row.cell(columns.fold)!r} is not a whole number.")
    return Entry(
        row.line,
        file=row.cell(columns.file).replace("\\", "/"),
        label=as_label(row.cell(columns.label)) or None,
        fold=int(fold[1]) if fold else None,
        group=as_label(row.cell(columns.group)).casefold() or None,
    )
