"""Labels and their ancestors."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fastasc.data.files import PathLike, as_path
from fastasc.data.labels import as_label, require_one_spelling
from fastasc.data.limits import as_list
from fastasc.data.table import LABEL_HEADINGS, Row, as_heading, read_table
from fastasc.data.wording import some_of, suggestion
from fastasc.errors import InputError

LEAF, PARENT = 0, 1
"""Levels count upwards from the labels."""
BUILT_IN = ("dcase2016", "esc50", "tau")
_REMARK_HEADINGS = ("note", "notes", "comment", "comments", "remark", "remarks", "description")


@dataclass(frozen=True)
class Taxonomy:
    """A tree of classes, made of rows such as ``[("bus", "vehicle"), ("park", "outdoor")]``."""

    lineages: tuple[tuple[str, ...], ...]
    """For each label: itself, its parent, and so on upwards."""

    def __post_init__(self) -> None:
        rows = as_list(self.lineages)
        if any(isinstance(row, str | os.PathLike) for row in rows):
            raise InputError(
                'A Taxonomy is made of rows, such as [("bus", "vehicle")]. '
                "A name or a file needs none: give it as the taxonomy."
            )
        object.__setattr__(self, "lineages", tuple(tuple(as_list(row)) for row in rows))
        names = (name for lineage in self.lineages for name in lineage)
        if len({*map(len, self.lineages)}) != 1 or not all(isinstance(n, str) for n in names):
            raise InputError("A taxonomy needs labels as text, each with as many ancestors.")
        if not self.levels or len({*self.labels}) < len(self.labels):
            raise InputError("A taxonomy lists each label once.")

    @classmethod
    def flat(cls, labels: Iterable[str]) -> Self:
        """The taxonomy of labels that have no parents."""
        return cls(tuple((label,) for label in labels))

    @property
    def levels(self) -> int:
        return len(self.lineages[0])

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(lineage[LEAF] for lineage in self.lineages)

    def classes(self, level: int) -> tuple[str, ...]:
        """The names at ``level``, such as ``LEAF`` or ``PARENT``, in order of first appearance."""
        return tuple(dict.fromkeys(lineage[level] for lineage in self.lineages))

    def targets(self, labels: Iterable[str], level: int = LEAF) -> NDArray[np.int32]:
        """For each label, the index of its class at ``level``."""
        index = {name: position for position, name in enumerate(self.classes(level))}
        target = {lineage[LEAF]: index[lineage[level]] for lineage in self.lineages}
        return np.fromiter(map(target.__getitem__, labels), np.int32)

    def restricted_to(self, labels: Sequence[str]) -> Self:
        """Just these labels, without the top levels on which they all agree."""
        lineage_of = dict(zip(self.labels, self.lineages, strict=True))
        if missing := [label for label in labels if label not in lineage_of]:
            raise InputError(
                f"The taxonomy lacks {some_of(map(repr, missing))}. "
                f"It needs a row for each label.{suggestion(missing[0], lineage_of)}"
            )
        lineages = [lineage_of[label] for label in labels]
        while len(lineages[0]) > 1 and len({lineage[-1] for lineage in lineages}) == 1:
            lineages = [lineage[:-1] for lineage in lineages]
        return type(self)(tuple(lineages))


def open_taxonomy(name: PathLike) -> Taxonomy:
    """A built-in taxonomy, or a table of label, parent and any further ancestors."""
    path = as_path(name, "a taxonomy's name or file, or a Taxonomy")
    if name in BUILT_IN:
        path = Path(__file__).with_name("taxonomies") / f"{name}.csv"
    if not path.exists():
        raise InputError(f"There is no taxonomy {path}. Name a file, or {some_of(BUILT_IN)}.")
    rows = _lineage_rows(read_table(path))
    if not rows or len(rows[0].cells) < 2:
        raise InputError(f"{path} is not a taxonomy: it needs rows of label and parent.")

    first_seen: dict[tuple[int, str], Row] = {}
    for row in rows:
        if not all(row.cells) or len(row.cells) != len(rows[0].cells):
            raise InputError(
                f"{path}, line {row.line}: each row needs a label and as many ancestors as "
                f"line {rows[0].line}, with no empty cell."
            )
        for level, child in enumerate(row.cells[:-1]):
            other = first_seen.setdefault((level, child), row)
            if other.cells[level + 1] != row.cells[level + 1]:
                raise InputError(
                    f"{path}, line {row.line}: {child!r} is under {row.cells[level + 1]!r}, but "
                    f"under {other.cells[level + 1]!r} in line {other.line}. Keep one parent."
                )
    for level in range(len(rows[0].cells)):
        require_one_spelling((row.cells[level] for row in rows), path)
    return Taxonomy(tuple(dict.fromkeys(row.cells for row in rows)))


def as_taxonomy(taxonomy: PathLike | Taxonomy) -> Taxonomy:
    return taxonomy if isinstance(taxonomy, Taxonomy) else open_taxonomy(taxonomy)


def _lineage_rows(rows: list[Row]) -> list[Row]:
    """The rows below any title and header, with the label first."""
    for header in rows:
        headings = [as_heading(cell) for cell in header.cells]
        label = next((headings.index(name) for name in LABEL_HEADINGS if name in headings), None)
        if len(headings) > 1 and label is not None and (label == 0 or "parent" in headings):
            parent = headings.index("parent") if "parent" in headings else 1
            step = 1 if parent > label else -1
            ancestors = range(parent, len(headings) if step > 0 else -1, step)
            columns = [label, *(c for c in ancestors if headings[c] not in _REMARK_HEADINGS)]
            body = [row for row in rows if row.line > header.line and row.cells != header.cells]
            return [Row(row.line, tuple(as_label(row.cell(c)) for c in columns)) for row in body]
    start = next((index for index, row in enumerate(rows) if len(row.cells) > 1), len(rows))
    return [Row(row.line, tuple(map(as_label, row.cells))) for row in rows[start:]]
