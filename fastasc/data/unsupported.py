"""Refuses labels with times and clips with several labels, which would otherwise be misread."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise
from pathlib import Path

from fastasc.data.table import Row, as_heading
from fastasc.data.wording import some_of
from fastasc.errors import InputError

TIME_HEADING = re.compile(
    r"(event|segment|clip|file|time|t)?(start|begin|onset|offset|end|stop)(time)?"
    r"(in)?(s|secs?|seconds|ms|samples?)?|t(min|max)"
)
_TIME = re.compile(r"(\d+:){0,2}\d*[.,]?\d+(e-?\d+)? ?m?s?", re.IGNORECASE)
_NUMBER = re.compile(r"\d+([.,]\d*)?")
_CUT_FROM_SOURCES = {"slicefilename", "originfingerprint"}
"""The times in UrbanSound8K and in our corpora say where each file was cut from its source."""
_JOINS = re.compile(r"[,;|+]")


def refuse_times(path: Path, header: Row | None, rows: Sequence[Row]) -> None:
    """Raise if the table's rows are stretches of its files, and not whole files."""
    if names := _headed_times(header, rows) if header else _bare_times(rows):
        raise InputError(
            f"{path} has times ({', '.join(names)}), and fastasc learns from whole files. "
            "Cut the recordings into clips and list those. If these are no times within the "
            "files, give the columns other headings, such as source_start."
        )


def _headed_times(header: Row, rows: Sequence[Row]) -> list[str]:
    headings = [*map(as_heading, header.cells)]
    return [
        repr(header.cells[column])
        for column, heading in enumerate(headings)
        if TIME_HEADING.fullmatch(heading) and _CUT_FROM_SOURCES.isdisjoint(headings)
        if any(_TIME.fullmatch(row.cell(column)) for row in rows)
    ]


def _bare_times(rows: Sequence[Row]) -> list[str]:
    """Numbers that are not whole, or that count neither classes nor folds."""
    width = max(len(row.cells) for row in rows)
    numbers: dict[int, list[float]] = {}
    for column in range(width):
        cells = [cell for row in rows if (cell := row.cell(column))]
        if cells and all(map(_TIME.fullmatch, cells)):
            if not all(map(_NUMBER.fullmatch, cells)):
                return [f"column {column + 1}"]
            numbers[column] = [float(cell.replace(",", ".")) for cell in cells]
    counts = {c for c, values in numbers.items() if _counts({*values})}
    has_text_label = width > len(numbers) + 1
    for first, second in pairwise(numbers):
        rises = second == first + 1 and all(map(float.__lt__, numbers[first], numbers[second]))
        is_fold = first > 1 and first in counts and {*numbers[first]} >= {1, 2}
        if rises and has_text_label and not is_fold:
            return [f"columns {first + 1} and {second + 1}"]
    for column, values in numbers.items():
        is_label = column == 1 and has_text_label
        is_float = is_label and not rows[0].cell(column).isdigit()
        if (
            is_float
            or (is_label and column not in counts)
            or not all(map(float.is_integer, values))
        ):
            return [f"column {column + 1}"]
    return []


def _counts(values: set[float]) -> bool:
    return values in ({*range(len(values))}, {*range(1, len(values) + 1)})


def refuse_joined_labels(source: Path, labels: Collection[str]) -> None:
    """Raise if labels are lists, as ``hum,whistle`` is beside ``hum``. ``Chirp, tweet`` is none."""
    parts = {
        label: {part.strip(" []'\"") for part in _JOINS.split(label)} - {""} for label in labels
    }
    uses = Counter(part for names in parts.values() for part in names)
    alone = {part for names in parts.values() if len(names) == 1 for part in names}
    joined = [
        label
        for label, names in sorted(parts.items())
        if len(names) > 1 and (names & alone or all(uses[n] > 1 for n in names))
    ]
    if joined:
        raise InputError(
            f"{source} has joined labels ({some_of(map(repr, joined))}), and fastasc learns one "
            "label a clip. Keep one for each clip. If such a name is one class, write it without "
            "the separator."
        )
