"""Reads delimited text as people and spreadsheets save it, and writes it safely for them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from fastasc.data.labels import as_label, trimmed
from fastasc.errors import InputError

LABEL_HEADINGS = ("label", "scenelabel", "scene", "category", "classname", "class", "target")
"""In a manifest or a taxonomy, in order of preference."""
PARTS = {
    **dict.fromkeys(("train", "training", "trn"), "train"),
    **dict.fromkeys(("test", "testing", "tst", "eval", "evaluate", "evaluation"), "test"),
    **dict.fromkeys(("holdout", "heldout"), "test"),
    **dict.fromkeys(("val", "valid", "validate", "validation"), "validation"),
    **dict.fromkeys(("dev", "devel", "development"), "development"),
}
"""What people call the parts of a split."""
_DELIMITERS = "\t;,|"
_ROWS_TO_JUDGE_BY = 200
_SHARED_CELLS = 2**14
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


class Row(NamedTuple):
    """A row of a table, and the line of the file on which it starts."""

    line: int
    cells: tuple[str, ...]
    """Trimmed, and without the empty ones at the end."""

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


def read_table(path: Path) -> list[Row]:
    """The rows that are not blank. The separator is the one that most lines have."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            sample = [*islice(file, _ROWS_TO_JUDGE_BY)]
            if any("\0" in line for line in sample):
                raise UnicodeError
            unquoted = [re.sub(r'"[^"]*"', "", line) for line in sample]
            delimiter = max(_DELIMITERS, key=lambda mark: sum(mark in line for line in unquoted))
            return [*_rows(path, chain(sample, file), delimiter)]
    except UnicodeError as error:
        raise InputError(
            f'{path} is not UTF-8 text. In a spreadsheet, save it as "CSV UTF-8".'
        ) from error


def _rows(path: Path, lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1
    shared = lru_cache(_SHARED_CELLS)(trimmed)  # a label on a million rows is held once
    try:
        for fields in reader:
            if reader.line_num > line and _swallows_rows(fields, delimiter):
                raise csv.Error("its cell takes in the next rows")
            cells = [*map(shared, fields)]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield Row(line, tuple(cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: a quote is not closed ({error}).") from error


def as_heading(text: str) -> str:
    """``Scene Label`` and ``scene_label`` head the same column."""
    return re.sub(r"[\W_]", "", text).casefold()


def as_record(cells: Iterable[str], delimiter: str = ",") -> str:
    """A row, without its line end. An apostrophe keeps a spreadsheet from running a cell."""
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerow(
        f"'{cell}" if _FORMULA.match(cell) else cell for cell in cells
    )
    # The name of a file need not be valid Unicode.
    return text.getvalue().removesuffix("\r\n").encode(errors="backslashreplace").decode()


def label_in(cell: str) -> str:
    """Without the apostrophe that ``as_record`` puts before a formula."""
    return as_label(cell.removeprefix("'") if _FORMULA.match(cell) else cell)


def _swallows_rows(fields: list[str], delimiter: str) -> bool:
    """A note may have several lines, but not lines with as many cells as its own row."""
    inner_lines = (line for field in fields for line in field.split("\n")[1:])
    return any(line.count(delimiter) >= max(len(fields) - 1, 1) for line in inner_lines)
