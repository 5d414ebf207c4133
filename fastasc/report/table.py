"""A data set as one table that ``train`` reads wherever it lies, with its groups and folds."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from fastasc.data.dataset import Clip, Dataset, labels_of
from fastasc.data.events import Event
from fastasc.data.files import Sound
from fastasc.data.manifest import has_a_meaning
from fastasc.data.table import as_heading, label_in

type Row = list[str | Sequence[str]]


class Table(NamedTuple):
    """The cell headed ``label`` or ``tags`` is a list, which the page joins when it saves.

    The last column, ``review``, is the page's to fill in.
    """

    headings: list[str]
    rows: list[Row]


def table_of_clips(dataset: Dataset) -> Table:
    """A row for each clip, in the data set's order, with the manifest's other columns."""
    clips, columns = dataset.clips, _parts_of(dataset)
    # Under these headings the table would be read another way, or would keep labels of before.
    stale = {"review", *map(as_heading, labels_of(clips))}
    for heading in dict.fromkeys(heading for clip in clips for heading in clip.columns):
        if not has_a_meaning(heading) and as_heading(heading) not in stale:
            columns[heading] = [label_in(clip.columns.get(heading, "")) for clip in clips]
    columns["review"] = [clip.columns.get("review", "") for clip in clips]
    rows: list[Row] = [
        [_file_of(clip.sound), clip.labels, *cells]
        for clip, *cells in zip(clips, *columns.values(), strict=True)
    ]
    return Table(["filename", "tags" if dataset.task == "tags" else "label", *columns], rows)


class EventTable:
    """Builds a table with a row an event. A row without a label is saved only if it gets one."""

    def __init__(self, dataset: Dataset | None = None) -> None:
        columns = _parts_of(dataset) if dataset else {}
        sounds = [clip.sound for clip in dataset.clips] if dataset else []
        self._cells = {
            sound: cells for sound, *cells in zip(sounds, *columns.values(), strict=True)
        }
        self.table = Table(["filename", "start", "end", "label", *columns, "review"], [])

    def add(self, sound: Sound, event: Event | None, labels: Sequence[str] = ()) -> int:
        """Add a row, and return its position. With no event, it only names the recording."""
        times = (str(event.start), str(event.end)) if event else ("", "")
        self.table.rows.append([_file_of(sound), *times, labels, *self._cells.get(sound, ()), ""])
        return len(self.table.rows) - 1


def _file_of(sound: Sound) -> str:
    """The browser chooses where the table is saved, so no path may be relative."""
    return str(sound.absolute() if isinstance(sound, Path) else sound)


def _parts_of(dataset: Dataset) -> dict[str, list[str]]:
    """Columns for the groups, and for the data's own folds and split. Ours are made again."""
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
    if any(clip.group for clip in dataset.clips):
        columns["group"] = [label_in(clip.group or "") for clip in dataset.clips]
    return columns
