"""A data set as one table that ``train`` reads wherever it lies, with its groups and folds."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from fastasc.data.dataset import Clip, Dataset
from fastasc.data.manifest import has_a_meaning
from fastasc.data.table import as_heading, label_in

type Row = list[str | Sequence[str]]


class Table(NamedTuple):
    """The cell headed ``label`` is a list, and the page saves a row for each label in it.

    The last column, ``review``, is the page's to fill in.
    """

    headings: list[str]
    rows: list[Row]


def table_of(dataset: Dataset) -> Table:
    """A row for each clip, in the data set's order."""
    headings, cells = _about_clips(dataset)
    rows: list[Row] = [
        [_file_of(clip), [clip.label], *own] for clip, own in zip(dataset.clips, cells, strict=True)
    ]
    return Table(["filename", "label", *headings], rows)


def _file_of(clip: Clip) -> str:
    """The browser chooses where the table is saved, so no path may be relative."""
    return str(clip.file if clip.in_memory else clip.path.absolute())


def _about_clips(dataset: Dataset) -> tuple[list[str], Iterator[Sequence[str]]]:
    """The columns that follow the label: folds, split, groups, the manifest's others, review."""
    clips = dataset.clips
    columns = _folds_of(dataset)
    if any(clip.group for clip in clips):
        columns["group"] = [label_in(clip.group or "") for clip in clips]
    # Under these headings the table would be read another way, or would keep a label of before.
    labels = {as_heading(clip.label) for clip in clips}
    for heading in dict.fromkeys(heading for clip in clips for heading in clip.columns):
        if not has_a_meaning(heading) and as_heading(heading) not in {*labels, "review"}:
            columns[heading] = [label_in(clip.columns.get(heading, "")) for clip in clips]
    columns["review"] = [clip.columns.get("review", "") for clip in clips]
    return [*columns], zip(*columns.values(), strict=True)


def _folds_of(dataset: Dataset) -> dict[str, list[str]]:
    """The folds and the split that came with the data. Those that fastasc made are made again."""
    folds, split, columns = dataset.given_folds, dataset.split, {}

    def column(parts: Iterable[tuple[object, Iterable[Clip]]], rest: object) -> list[str]:
        values = {clip: value for value, clips in parts for clip in clips}
        return [str(values.get(clip, rest)) for clip in dataset.clips]

    if len(folds) == 1:  # a fold column cannot say that some clips are never tested
        split = split or folds[0]
    elif folds:
        # Clips that no fold tests make one of their own, unless a split sets them aside.
        untested = "" if split else max(fold.number for fold in folds) + 1
        columns["fold"] = column(((fold.number, fold.test) for fold in folds), untested)
    if split:
        columns["split"] = column((("train", split.train), ("test", split.test)), "val")
    return columns
