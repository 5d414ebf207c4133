"""Merges data sets into one, and merges and excludes their classes."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from fastasc.data.dataset import Clip, Dataset, labels_of
from fastasc.data.folds import clips_to_train
from fastasc.data.groups import groups_of
from fastasc.data.labels import as_label, spelling_key
from fastasc.data.table import as_heading, label_in, read_table
from fastasc.data.wording import some_of, suggestion
from fastasc.errors import InputError

type Classes = Mapping[str, str | None]
"""For a label, the class that it joins, or None to exclude it."""

_LABEL_HEADINGS, _CLASS_HEADINGS = ("label", "from", "old"), ("class", "to", "new")
_EXCLUDED = ("", "-", "exclude", "excluded")


def read_classes(path: Path) -> Classes:
    """Read a table of label and class, with or without a header."""
    rows = read_table(path)
    filled = sorted({column for row in rows for column, cell in enumerate(row.cells) if cell})
    old, new = filled[:2] if len(filled) > 1 else (0, 1)
    for index, header in enumerate(rows):
        headings = [*map(as_heading, header.cells)]
        olds = [column for column, name in enumerate(headings) if name in _LABEL_HEADINGS]
        news = [column for column, name in enumerate(headings) if name in _CLASS_HEADINGS]
        if olds and news:
            rows = [row for row in rows[index:] if row.cells != header.cells]
            old, new = olds[0], news[0]
            break
    if not rows:
        raise InputError(f"{path} has no rows of label and class.")
    classes: dict[str, str | None] = {}
    first_seen: dict[str, tuple[int, str | None]] = {}
    for row in rows:
        label, cell = label_in(row.cell(old)), label_in(row.cell(new))
        if not label:
            raise InputError(f"{path}, line {row.line}: the label is missing. Fill it in.")
        classes[label] = name = None if cell.casefold() in _EXCLUDED else cell
        line, other = first_seen.setdefault(spelling_key(label), (row.line, name))
        if other != name:
            raise InputError(
                f"{path}, line {row.line}: {label!r} has another class in line {line}. Keep one."
            )
    return classes


def merged(datasets: Sequence[Dataset], classes: Classes, exclude: Collection[str]) -> list[Clip]:
    """The clips of all data sets that are not excluded, each once, with its class and group.

    A split's test rows are left out. Groups count from 1, and those of two data sets stay apart.
    """
    if not isinstance(classes, Mapping) or not all(
        isinstance(text, str) for pair in classes.items() for text in filter(None, pair)
    ):
        raise InputError("classes must be a table's path, or map labels to text or None.")
    if other := next((each for each in datasets if each.task != "label"), None):
        raise InputError(f"{other.source} has {other.task}, and a corpus takes one label a clip.")
    parts = [clips_to_train(dataset, None) for dataset in datasets]
    labels = labels_of(clip for part in parts for clip in part)
    names = _class_names(labels, classes, exclude)
    clips: dict[str, Clip] = {}
    for number, part in enumerate(parts):
        for clip in part:
            if name := names[clip.label]:
                group = clip.group and f"{number} {clip.group}"
                first = clips.setdefault(clip.place, replace(clip, label=name, group=group))
                if first.label != name:
                    raise InputError(
                        f"{clip.path} is in two data sets, as {first.label!r} and as {name!r}. "
                        "Merge those classes, or exclude one."
                    )
    if not clips:
        raise InputError("Every class is excluded, so there is nothing to write.")

    # Numbered in the order of the clips, which does not depend on where the data sets lie.
    heads = {clip: group[0] for group in groups_of([*clips.values()]) for clip in group}
    numbers: dict[Clip, int] = {}
    return [
        replace(clip, group=str(numbers.setdefault(heads[clip], len(numbers) + 1)))
        for clip in clips.values()
    ]


def _class_names(labels: Sequence[str], classes: Classes, exclude: Collection[str]) -> Classes:
    """For every label. Names that differ only in case or spacing are one, as first spelt."""
    table = {_key(label): name and as_label(name) for label, name in classes.items()}
    names = {label: table.get(_key(label), label) for label in labels}
    if strangers := [label for label in classes if _key(label) not in map(_key, labels)]:
        warnings.warn(
            f"The table of classes names {some_of(map(repr, strangers))}, which the data lacks."
            f"{suggestion(strangers[0], labels)}",
            stacklevel=4,
        )
    known = [*filter(None, table.values()), *labels]
    spellings = {_key(name): name for name in reversed(known)}
    for name in exclude:
        if _key(name) not in spellings:
            raise InputError(f"There is no class {name!r} to exclude.{suggestion(name, known)}")
    excluded = {*map(_key, exclude)}
    return {
        label: None if not name or {_key(label), _key(name)} & excluded else spellings[_key(name)]
        for label, name in names.items()
    }


def _key(text: str) -> str:
    return spelling_key(as_label(text))
