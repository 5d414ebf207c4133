"""The formats in which ``predict`` writes its answers. Each gives lines as the answers arrive."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from fastasc import Prediction, Stretch, Taxonomy
from fastasc.cli.console import aligned, printable, width_of
from fastasc.data.table import as_record
from fastasc.data.taxonomy import PARENT
from fastasc.workflows.answer import SILENT, unknown_label

type Result = Prediction | Stretch

BY_SUFFIX = {".csv": "csv", ".tsv": "dcase", ".json": "json", ".jsonl": "json"}
_CLOCK_WIDTH = len("0:00:00.0")
_ALIGNED_TAGS = 3


@dataclass(frozen=True)
class Columns:
    """What is known before the first answer."""

    taxonomy: Taxonomy
    files: Sequence[Path]
    timed: bool
    top: int
    tagged: bool

    @property
    def has_parents(self) -> bool:
        return self.taxonomy.levels > PARENT

    def ranks(self, result: Result) -> list[list[str]]:
        """Label, any parent, and probability: of the answer, and then of its runners-up."""
        others = [other for other in result.top(self.top) if other.label != result.label]
        ranked = [(result.label or SILENT, result.parent, result.confidence), *others]
        return [
            [label, *[parent or ""] * self.has_parents, "" if share is None else f"{share:.3f}"]
            for label, parent, share in ranked[: self.top]
        ]


class Table:
    """A row for each rank. The widths come from the model and the files, so no row has to wait."""

    def __init__(self, columns: Columns) -> None:
        self._columns, taxonomy = columns, columns.taxonomy
        self._shows_files = not columns.timed or len(columns.files) > 1
        contents: dict[str, Iterable[object]] = {"File": columns.files} if self._shows_files else {}
        if columns.timed:
            contents["Start"] = contents["End"] = [" " * _CLOCK_WIDTH]
        contents["Label"] = (*taxonomy.labels, SILENT, unknown_label(taxonomy))
        if columns.tagged:  # room for the usual few, as all would not fit on a line
            longest = sorted(taxonomy.labels, key=width_of)[-_ALIGNED_TAGS:]
            contents["Label"] = (*contents["Label"], ",".join(longest))
        if columns.has_parents:
            contents["Parent"] = taxonomy.classes(PARENT)
        contents["Confidence"] = ()
        self._widths = [
            max(width_of(printable(cell)) for cell in (heading, *cells))
            for heading, cells in contents.items()
        ]
        self.header = [self._line([*contents])]

    def lines(self, result: Result) -> Iterator[str]:
        place = [str(result.path)] * self._shows_files + [*map(_clock, _times(result))]
        for rank in self._columns.ranks(result):
            yield self._line([*place, *rank])
            place = [""] * len(place)

    def _line(self, cells: list[str]) -> str:
        return aligned([*map(printable, cells)], self._widths, left=len(cells))


class Csv:
    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        rank = ["label", *["parent"] * columns.has_parents, "confidence"]
        self._headings = ["path", *["start", "end"] * columns.timed, *rank]
        self._headings += [f"{name}_{n}" for n in range(2, columns.top + 1) for name in rank]
        self.header = [as_record(self._headings)]

    def lines(self, result: Result) -> Iterator[str]:
        cells = [str(result.path), *map(str, _times(result))]
        cells += [cell for rank in self._columns.ranks(result) for cell in rank]
        yield as_record(cells + [""] * (len(self._headings) - len(cells)))


class Dcase:
    """A submission needs numbers in every row, so silence gets the same for each class."""

    def __init__(self, columns: Columns) -> None:
        self._labels = columns.taxonomy.labels
        headings = ["filename", *["onset", "offset"] * columns.timed, "scene_label", *self._labels]
        self.header = [as_record(headings, "\t")]

    def lines(self, result: Result) -> Iterator[str]:
        shares = (result.probabilities.get(label, 1 / len(self._labels)) for label in self._labels)
        cells = [result.path.as_posix(), *map(str, _times(result)), result.label or SILENT]
        yield as_record(cells + [f"{share:.6g}" for share in shares], "\t")


class JsonLines:
    header: Sequence[str] = ()

    def __init__(self, columns: Columns) -> None:
        self._top = columns.top

    def lines(self, result: Result) -> Iterator[str]:
        top = [candidate._asdict() for candidate in result.top(self._top)]
        yield json.dumps(result.to_dict() | {"top": top})


class LabelTrack:
    """Audacity's format has no quoting, so tabs and line ends in a label are spelt out."""

    header: Sequence[str] = ()

    def lines(self, result: Result) -> Iterator[str]:
        start, end = _times(result)
        yield f"{start:.6f}\t{end:.6f}\t{printable(result.label or SILENT)}"


type Format = Table | Csv | Dcase | JsonLines | LabelTrack
BY_NAME: dict[str, Callable[[Columns], Format]] = {
    "table": Table,
    "csv": Csv,
    "json": JsonLines,
    "dcase": Dcase,
    "audacity": lambda _: LabelTrack(),
}


def _times(result: Result) -> list[float]:
    return [round(result.start, 6), round(result.end, 6)] if isinstance(result, Stretch) else []


def _clock(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    return f"{minutes // 60}:{minutes % 60:02}:{tenths / 10:04.1f}"
