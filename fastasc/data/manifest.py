"""Reads a table of clips, finding its columns by their headings or by what they hold."""

import re
from collections.abc import Mapping
from dataclasses import astuple, dataclass
from itertools import takewhile
from pathlib import Path

from fastasc.data.files import names_a_clip
from fastasc.data.labels import as_label
from fastasc.data.table import LABEL_HEADINGS, Row, as_heading, label_in, read_table
from fastasc.errors import InputError

# In order of preference.
PATH_HEADINGS = ("filename", "filepath", "path", "file", "fname", "audio", "slicefilename")
FOLD_HEADINGS = ("fold",)
GROUP_HEADINGS = ("group", "recording", "identifier", "srcfile", "fsid")

_FOLD = re.compile(r"(?:fold)?[ _]?(\d{1,9})(?:[.,]0*)?", re.IGNORECASE)


@dataclass(frozen=True)
class ColumnNames:
    """The headings that the user chose. The columns left at None are found by the usual ones."""

    path: str | None = None
    label: str | None = None
    fold: str | None = None
    group: str | None = None

    @property
    def chosen(self) -> list[str]:
        return [name for name in astuple(self) if name is not None]


@dataclass(frozen=True)
class Entry:
    """A row of a manifest. What the manifest has no column for is None."""

    line: int
    file: str
    label: str | None
    fold: int | None
    group: str | None
    columns: Mapping[str, str]


@dataclass(frozen=True)
class _Columns:
    file: int
    label: int | None
    fold: int | None
    group: int | None
    headings: tuple[str, ...]


def read_manifest(path: Path, names: ColumnNames, problems: list[str]) -> list[Entry]:
    """The rows that make sense. What is wrong with each other row is added to ``problems``."""
    rows = read_table(path)
    preamble = list(takewhile(lambda row: not any(map(names_a_clip, row.cells)), rows))
    if len(preamble) == len(rows):
        raise InputError(
            f"{path} names no audio or .npy file. A manifest has a row a clip, "
            "with its file name, extension included, and its label."
        )
    known = {*PATH_HEADINGS, *LABEL_HEADINGS, *FOLD_HEADINGS, *GROUP_HEADINGS}
    known.update(map(as_heading, names.chosen))

    def known_headings(row: Row) -> int:
        return len(known.intersection(map(as_heading, row.cells)))

    first = rows[len(preamble)]
    header = max(reversed(preamble), key=known_headings, default=None)
    if header and (known_headings(header) or len(header.cells) > 1):
        rows = [row for row in rows if row.line > header.line and row.cells != header.cells]
        columns = _columns_by_heading(f"{path}, line {header.line}", header, first, names)
    elif names.chosen:
        raise InputError(f"{path} has no header, so it has no column {names.chosen[0]!r}.")
    else:
        rows = rows[len(preamble) :]
        columns = _columns_by_content(rows)

    entries = []
    for row in rows:
        try:
            entries.append(_entry(row, columns))
        except InputError as error:
            problems.append(f"{path}, line {row.line}: {error}")
    return entries


def _columns_by_heading(where: str, header: Row, first: Row, names: ColumnNames) -> _Columns:
    headings = [as_heading(cell) for cell in header.cells]

    def ask_for(role: str, cause: str) -> InputError:
        choices = ", ".join(repr(cell) for cell in header.cells if cell)
        return InputError(f"{where}: {cause}. Use --{role}-column to name one of {choices}.")

    def find(role: str, chosen: str | None, usual: tuple[str, ...]) -> int | None:
        for name in usual if chosen is None else (as_heading(chosen),):
            if headings.count(name) > 1:
                raise InputError(f"{where}: two columns are headed {name!r}. Rename one.")
            if name in headings:
                return headings.index(name)
        if chosen is not None:
            raise ask_for(role, f"no column is headed {chosen!r}")
        return None

    file = find("path", names.path, PATH_HEADINGS)
    if file is None or (names.path is None and not names_a_clip(first.cell(file))):
        file, *others = _file_columns(first)
        if others:
            raise ask_for("path", "several columns name clips")
    label = find("label", names.label, LABEL_HEADINGS)
    if label is None and len(headings) > 1:
        raise ask_for("label", "no column is headed 'label'")
    fold = find("fold", names.fold, FOLD_HEADINGS)
    return _Columns(file, label, fold, find("group", names.group, GROUP_HEADINGS), header.cells)


def _columns_by_content(rows: list[Row]) -> _Columns:
    """The file, then its label; then its fold, if that column counts from 1; then its group."""
    file, count = _file_columns(rows[0])[0], len(rows[0].cells)
    others = *range(file + 1, count), *reversed(range(file))  # rightwards from the file, then left
    label, fold, group = (*others, None, None, None)[:3]
    values = {row.cell(fold) for row in rows}
    if values != {str(number + 1) for number in range(len(values))}:
        fold, group = None, fold
    roles = {file: "filename", label: "label", fold: "fold", group: "group"}
    headings = tuple(roles.get(column, f"column{column + 1}") for column in range(count))
    return _Columns(file, label, fold, group, headings)


def _file_columns(row: Row) -> list[int]:
    return [column for column, cell in enumerate(row.cells) if names_a_clip(cell)]


def _entry(row: Row, columns: _Columns) -> Entry:
    if len(row.cells) > len(columns.headings):
        raise InputError(
            f"there are {len(row.cells)} cells, not {len(columns.headings)}. "
            "Put quotes around a value that holds the separator."
        )
    for name, column in (("file", columns.file), ("label", columns.label), ("fold", columns.fold)):
        if column is not None and not row.cell(column):
            raise InputError(f"the {name} is missing. Fill it in, or remove the row.")
    fold = _FOLD.fullmatch(row.cell(columns.fold))
    if columns.fold is not None and not fold:
        raise InputError(f"the fold {row.cell(columns.fold)!r} is not a whole number.")
    return Entry(
        row.line,
        file=row.cell(columns.file).replace("\\", "/"),
        label=label_in(row.cell(columns.label)) or None,
        fold=int(fold[1]) if fold else None,
        group=as_label(row.cell(columns.group)).casefold() or None,
        columns={
            as_label(heading): as_label(row.cell(column))
            for column, heading in enumerate(columns.headings)
            if heading
        },
    )
