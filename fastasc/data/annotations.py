"""Labels with times: which columns hold them, and which recording a table without files is of.

Raven's selection tables, Audacity's label tracks and JSON lines are brought to the shape of a
manifest with a row an event, and then read as one.
"""

import json
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path, PureWindowsPath

from fastasc.data.audio import open_audio
from fastasc.data.containers import UNKNOWN_LENGTH
from fastasc.data.files import clips_under, holds_frames, names_a_clip
from fastasc.data.table import PARTS, Row, as_heading, read_table
from fastasc.data.wording import some_of
from fastasc.errors import InputError

EVENT_HEADINGS = (
    *("eventlabel", "label", "event", "annotation", "species", "commonname", "speciescode"),
    *("class", "classname", "category", "calltype", "sound", "tag", "tags", "labels", "target"),
)
"""Of an event's label, in order of preference."""
_JSON_SUFFIXES = (".json", ".jsonl")
_TRACK_SUFFIXES = (".txt", ".csv", ".tsv", ".ann")
_TRACK_FOLDERS = re.compile(r"(annotation|label|selection|table|meta|raven).*", re.IGNORECASE)
_TRACKS_TO_JUDGE_BY = 20

_OF = r"(?:event|segment|clip|file|time|t)?"
_UNIT = r"(?:time)?(?:in)?(s|secs?|seconds|ms|samples?|frames?|)"
_START = re.compile(rf"(?:{_OF}(?:start|begin|onset)|tmin|t0|from){_UNIT}")
_END = re.compile(rf"(?:{_OF}(?:end|stop|offset)|tmax|t1|to){_UNIT}")
_LENGTH = re.compile(rf"{_OF}(?:duration|length|delta){_UNIT}")
_COUNTED = ("sample", "frame")
_TIME = re.compile(r"((?:\d+:){0,2})(\d*[.,]?\d+(?:e[-+]?\d\d?)?|\d+[.,]) ?(m?s)?", re.IGNORECASE)
_SPACED_EVENT = re.compile(r"[\d.]+ +[\d.]+( |$)")
_NO_LABEL = re.compile(
    r"selection|view|channel|notes?|comments?|confidence|score|(begin|end)(file|path|date).*"
)
_CUT_FROM_SOURCES = {"slicefilename", "originfingerprint"}
"""The times in UrbanSound8K and in our corpora say where each file was cut from its source."""
WHOLE_FILES = "If each row is of a whole file, use --task label."


@dataclass(frozen=True)
class Times:
    """The columns of a table that say when each event is."""

    start: int
    end: int
    unit: float = 1.0
    """The seconds that a bare 1 stands for."""
    end_is_length: bool = False
    file_offset: int | None = None
    """Raven counts time through all of a table's files, and here gives the start within one."""

    def span(self, row: Row) -> tuple[float, float] | None:
        """The event's start and end in seconds, or None if the row has neither."""
        if not (row.cell(self.start) or row.cell(self.end)):
            return None
        start, end = self._seconds(row, self.start, "start"), self._seconds(row, self.end, "end")
        end += start * self.end_is_length
        if end < start:
            raise InputError(f"the event ends at {end:g} s, before its start at {start:g} s.")
        if self.file_offset is None:
            return start, end
        offset = self._seconds(row, self.file_offset, "file offset")
        return offset, round(offset + end - start, 9)

    def _seconds(self, row: Row, column: int, name: str) -> float:
        if not (found := _TIME.fullmatch(cell := row.cell(column))):
            raise InputError(f"the {name} {cell!r} is not a time, such as 75.5 or 1:15.5.")
        clock, number, unit = found.groups("")
        minutes = sum(int(part) * 60**at for at, part in enumerate(clock.split(":")[-2::-1]))
        scale = {"ms": 1e-3, "s": 1.0}.get(unit.lower(), 1.0 if clock else self.unit)
        return 60 * minutes + float(number.replace(",", ".")) * scale


def find_times(path: Path, header: Row | None, rows: Sequence[Row]) -> Times | None:
    """The table's times, or None if its rows are whole files. Half of a pair is refused."""
    return _headed_times(path, header, rows) if header else _bare_times(path, rows)


def heads_times(heading: str) -> bool:
    return any(pattern.fullmatch(as_heading(heading)) for pattern in (_START, _END))


def _columns_headed(pattern: re.Pattern[str], header: Row) -> dict[int, str]:
    """Each with its unit."""
    found = enumerate(map(pattern.fullmatch, map(as_heading, header.cells)))
    return {column: match[1] for column, match in found if match}


def _headed_times(path: Path, header: Row, rows: Sequence[Row]) -> Times | None:
    headings = [*map(as_heading, header.cells)]

    def columns(pattern: re.Pattern[str]) -> list[tuple[int, str]]:
        """Those that hold a time, or nothing at all. Counts are the last resort."""
        found = [
            (column, unit)
            for column, unit in _columns_headed(pattern, header).items()
            if any(_TIME.fullmatch(row.cell(column)) for row in rows)
            or not any(row.cell(column) for row in rows)
        ]
        return sorted(found, key=lambda each: each[1].startswith(_COUNTED))

    starts, ends, lengths = map(columns, (_START, _END, _LENGTH))
    offset = headings.index("fileoffsets") if "fileoffsets" in headings else None
    ends = [each for each in ends if each[0] != offset]
    if not (starts or ends) or not _CUT_FROM_SOURCES.isdisjoint(headings):
        return None
    where = f"{path}, line {header.line}"
    if not (starts and (ends or lengths)):
        cells = {row.cell((starts or ends)[0][0]) for row in rows}
        if len(cells) < 2 or any(cell.count(":") for cell in cells):
            return None  # the time of day, or a constant
        raise InputError(
            f"{where}: {header.cells[(starts or ends)[0][0]]!r} holds times, but an event needs a "
            f"start and an end. Add the other column. {WHOLE_FILES}"
        )
    (start, unit), (end, other) = starts[0], (ends or lengths)[0]
    if unit.startswith(_COUNTED) or (unit == "ms") != (other == "ms"):
        raise InputError(f"{where}: give both times in seconds, or both in ms. {WHOLE_FILES}")
    files = [headings.index(name) for name in ("beginfile", "beginpath") if name in headings]
    times = Times(start, end, 1e-3 if unit == "ms" else 1.0, not ends, offset)
    if files and offset is None and _may_run_on(times, rows, files[0]):
        raise InputError(
            f"{where}: the times run through several files. In Raven, add the measurement "
            "File Offset (s), and save the table again."
        )
    return times


def _may_run_on(times: Times, rows: Sequence[Row], files: int) -> bool:
    """Whether there are several files, and in order of time no file's events come back."""
    starts = []
    for row in rows:
        with suppress(InputError):  # it is reported with its line
            starts += [(span[0], row.cell(files))] if (span := times.span(row)) else []
    turns = [file for file, _ in groupby(file for _, file in sorted(starts))]
    return len(turns) == len({*turns}) > 1


def _bare_times(path: Path, rows: Sequence[Row]) -> Times | None:
    """Two columns of numbers side by side, unless they count classes and folds."""
    width = max(len(row.cells) for row in rows)
    cells = {c: [cell for row in rows if (cell := row.cell(c))] for c in range(width)}
    # One mistyped time is a fault of its row, and does not make its column one of labels.
    times = [c for c in cells if 2 * sum(map(bool, map(_TIME.fullmatch, cells[c]))) > len(cells[c])]
    whole = {c: [*map(int, cells[c])] for c in times if all(map(str.isdecimal, cells[c]))}
    counts = {c for c, values in whole.items() if _counts({*values})}
    texts = [c for c in cells if c not in times and not names_a_clip(next(iter(cells[c]), ""))]
    files = [cell for row in rows for cell in row.cells if names_a_clip(cell)]
    repeats = len({*files}) < len({row.cells for row in rows})
    for first, second in pairwise(times):
        if second != first + 1:
            continue
        if first not in whole or second not in whole:
            return Times(first, second)
        rises = all(map(int.__lt__, whole[first], whole[second]))
        is_fold = first in counts and {*whole[first]} >= {1, 2} and max(texts, default=0) < first
        if rises and (repeats or (texts and not is_fold)):
            return Times(first, second)
    for column in times:
        fractional = any(re.search(r":|[.,]\d*[1-9]", cell) for cell in cells[column])
        stands_for_label = column == 1 and texts
        if fractional or (stands_for_label and not _numbers_classes(rows, column, texts[0])):
            raise InputError(
                f"{path}: column {column + 1} seems to hold times, but an event needs a start and "
                f"an end. Add the other column. {WHOLE_FILES}"
            )
    return None


def _numbers_classes(rows: Sequence[Row], numbers: int, texts: int) -> bool:
    """Whether the numbers are classes, beside their names, their groups or parts of a split."""
    pairs = {(row.cell(numbers), row.cell(texts)) for row in rows}
    values, names = ({*each} for each in zip(*pairs, strict=True))
    if not all(map(str.isdecimal, values)) or not _counts({*map(int, values)}):
        return False
    return len(pairs) == len(names) or all(as_heading(name) in PARTS for name in names)


def _counts(values: set[int]) -> bool:
    return values in ({*range(len(values))}, {*range(1, len(values) + 1)})


def label_candidates(header: Row, rows: Sequence[Row], taken: set[int | None]) -> list[int]:
    """The columns that may hold events' labels, when none has a usual heading.

    Raven's measurements have a unit in brackets, and hold numbers.
    """
    return [
        column
        for column, heading in enumerate(header.cells)
        if column not in taken and "(" not in heading
        if not _NO_LABEL.fullmatch(as_heading(heading))
        if any(row.cell(column) for row in rows)
    ]


def read_rows(path: Path) -> list[Row]:
    """A table's rows, with those of Audacity's, Raven's and ``detect``'s files made plain."""
    if path.suffix.lower() in _JSON_SUFFIXES:
        return _json_rows(path)
    rows = [row for row in read_table(path) if row.cells[0] != "\\"]  # Audacity's frequencies
    if all(len(row.cells) == 1 and _SPACED_EVENT.match(row.cells[0]) for row in rows):
        return [Row(row.line, (*row.cells[0].split(maxsplit=2),)) for row in rows]
    header = next((row for row in rows[:9] if "Begin Path" in row.cells), None)
    if header is None:
        return rows
    column = header.cells.index("Begin Path")

    def found_here(row: Row) -> Row:
        """Raven notes where the file lay when it was annotated, often on another machine."""
        cell = row.cell(column)
        if row is header or os.path.isfile(path.parent / cell) or not names_a_clip(cell):  # noqa: PTH113
            return row
        return Row(
            row.line, (*row.cells[:column], PureWindowsPath(cell).name, *row.cells[column + 1 :])
        )

    return [*map(found_here, rows)]


def _json_rows(path: Path) -> list[Row]:
    keys = ("path", "start", "end", "label")
    rows = [Row(0, keys)]
    for number, line in enumerate(path.read_bytes().splitlines(), start=1):
        try:
            if line.strip():
                event = json.loads(line)
                rows.append(Row(number, tuple(str(event[key]) for key in keys)))
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{path}, line {number}: each line must be an object with {some_of(keys)}."
            ) from None
    return rows


def track_rows(rows: Sequence[Row], recording: Path | None = None) -> list[Row] | None:
    """A table of one recording's events under a header, with a first column that names the file.

    None if the rows are not events.
    """
    for at, row in enumerate(rows[:9]):
        if _columns_headed(_START, row) and any(_columns_headed(p, row) for p in (_END, _LENGTH)):
            header, events = row, [each for each in rows[at + 1 :] if each.cells != row.cells]
            break
        if len(row.cells) > 1 and all(map(_TIME.fullmatch, row.cells[:2])):
            while at and len(rows[at - 1].cells) > 1 and _has_a_time(rows[at - 1]):
                at -= 1  # an event with one bad time is no title
            more = range(4, max(len(each.cells) for each in rows) + 1)
            header = Row(0, ("start", "end", "label", *(f"column{number}" for number in more)))
            events = [*rows[at:]]
            break
    else:
        if rows:
            return None
        header, events = Row(0, ("start", "end", "label")), []
    name = str(recording)
    named = [Row(row.line, (name, *row.cells)) for row in events or [Row(header.line + 1, ())]]
    return [Row(header.line, ("filename", *header.cells)), *named]


def _has_a_time(row: Row) -> bool:
    return any(map(_TIME.fullmatch, row.cells[:2]))


class Recordings:
    """The audio under a folder, by the name of a table that annotates it."""

    def __init__(self, folder: Path) -> None:
        self._by_name = defaultdict(list)
        self.paths = [path for path in clips_under(folder) if not holds_frames(path)]
        for path in self.paths:
            for name in (path.stem, path.name):
                self._by_name[_key(name)].append(path)

    def named_by(self, table: Path) -> Path | None:
        """As ``a.wav`` is by ``a.txt``, ``a_labels.txt`` or ``a.Table.1.selections.txt``."""
        name = _key(table.name)
        for cut in reversed([*re.finditer(r"\.|[-_ ](?=\D*\.)", name)]):
            found = self._by_name.get(name[: cut.start()], [])
            near = [path for path in found if path.parent == table.parent]
            found = near or [p for p in found if p.parent.name == table.parent.name] or found
            if len(found) > 1:
                raise InputError(
                    f"{table} could be of any of {some_of(found)}. "
                    "Put it beside its recording, under that file's whole name."
                )
            if found:
                return found[0]
        return None


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def recording_of(table: Path, root: Path | None) -> Path:
    """The recording that has the table's name, or else the only one there is."""
    folder = root or table.parent
    if root is None and _TRACK_FOLDERS.fullmatch(folder.resolve().name):
        folder = folder / os.pardir
    recordings = Recordings(folder)
    if found := recordings.named_by(table):
        return found
    if len(recordings.paths) == 1 and re.search(r"\d\d", table.name) is None:
        return recordings.paths[0]
    raise InputError(
        f"{table} names no file, and no recording in {folder.resolve()} has its name. "
        "Name it after its recording, or use --root to name the folder of the audio."
    )


def tracks_in(folder: Path) -> tuple[dict[Path, Path], int, list[Path]]:
    """The tables of events under a folder with their recordings, how many recordings it has, and
    the tables that are named after none."""
    tables = [*_tables_under(folder)]
    if not tables:
        return {}, 0, []
    tracks: dict[Path, Path] = {}
    others: dict[Path, Path] = {}
    recordings, tried, strays = Recordings(folder), 0, []
    for table in tables:
        if tried >= _TRACKS_TO_JUDGE_BY and not tracks:
            break  # they are something else, such as transcripts
        try:
            recording = recordings.named_by(table)
        except InputError:
            if holds_events(table):
                raise
            continue
        if not recording:
            strays.append(table)
        elif not table.stat().st_size:
            others[table] = recording
        else:
            tried += 1
            # Among tables of events, one that cannot be read is reported and not passed over.
            (tracks if holds_events(table) else others)[table] = recording
    if not tracks:
        return {}, 0, []
    return dict(sorted((tracks | others).items())), len(recordings.paths), strays


def _tables_under(folder: Path) -> Iterator[Path]:
    for place, folders, names in folder.walk():
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        for name in sorted(names):
            if name.lower().endswith(_TRACK_SUFFIXES) and not name.startswith("."):
                yield place / name


def holds_events(table: Path) -> bool:
    with suppress(InputError):
        return bool((rows := read_rows(table)) and track_rows(rows))
    return False


def length_if_under(recording: Path, seconds: float) -> float | None:
    """The recording's length, if it ends before this time. One that cannot be read has none."""
    with suppress(InputError, OSError), open_audio(recording) as audio:
        wanted = seconds * audio.sample_rate
        if audio.layout.frames == UNKNOWN_LENGTH or audio.layout.frames < wanted:
            for _ in audio.blocks(2**20):  # a header may not tell of all the audio
                if audio.position >= wanted:
                    return None
            return audio.position / audio.sample_rate
    return None
