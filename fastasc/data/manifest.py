"""Reads a table of clips: which column is which, and where the files that it names are."""

import os
import re
import unicodedata
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import takewhile
from pathlib import Path

from fastasc.data.annotations import (
    EVENT_HEADINGS,
    Times,
    find_times,
    heads_times,
    label_candidates,
    read_rows,
    recording_of,
    track_rows,
)
from fastasc.data.dataset import Task
from fastasc.data.files import PathLike, clips_under, names_a_clip
from fastasc.data.labels import as_label, spelling_key
from fastasc.data.table import LABEL_HEADINGS, PARTS, Row, as_heading, label_in
from fastasc.data.tags import join_in, mark_in, split_labels, tag_columns
from fastasc.data.wording import counted, some_of
from fastasc.errors import InputError

HEADINGS = {
    "path": (
        *("filename", "filepath", "path", "file", "fname", "audio", "slicefilename"),
        *("beginpath", "beginfile"),
    ),
    "label": (*LABEL_HEADINGS, "labels", "eventlabel", "eventlabels", "tags"),
    "fold": ("fold",),
    "group": ("group", "recording", "identifier", "srcfile", "fsid"),
}
"""The usual headings of each kind of column, in order of preference."""
TABLE_FOLDERS = ("meta", "metadata")
"""Where ESC-50 and UrbanSound8K keep their manifests, beside the folder of audio."""

_SPLIT_HEADING = re.compile(r".*split|subset|set|dataset|partition|part|usage|phase|fold")
_FLAG_HEADINGS = {"istest": ("train", "test"), "istrain": ("test", "train")}
_FLAGS = {"0": 0, "false": 0, "no": 0, "1": 1, "true": 1, "yes": 1}
_FOLD = re.compile(r"(?:fold)?[ _-]?(\d{1,9})(?:[.,]0*)?", re.IGNORECASE)


class Cells(Mapping[str, str]):
    """A row by heading. All rows share the headings, so it is a fraction of a dict's size."""

    __slots__ = ("_columns", "_row")

    def __init__(self, columns: Mapping[str, int], row: Row) -> None:
        self._columns, self._row = columns, row.cells

    def __getitem__(self, heading: str) -> str:
        column = self._columns[heading]
        return as_label(self._row[column]) if column < len(self._row) else ""

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __repr__(self) -> str:
        return repr(dict(self))


@dataclass(frozen=True)
class Manifest:
    """A table of clips or events. Its methods read one row, and give None for a missing column."""

    path: Path
    headings: tuple[str, ...]
    columns: Mapping[str, int]
    """The position of each kind of column that it has: path, label, fold, group and split."""
    rows: list[Row]
    parts: Mapping[str, str]
    """For each value of the split column: train, test, or validation, which is neither."""
    times: Times | None = None
    """Where its rows are events, the columns of their times."""
    tags: Mapping[str, tuple[str, ...]] | None = None
    """Where a clip may have several labels or none, those in each cell of the label column."""
    marks: Mapping[int, str] = field(default_factory=dict)
    """The columns of 0 and 1 that stand in for a label column, with their headings."""

    @property
    def description(self) -> str:
        times = {"start": self.times.start, "end": self.times.end} if self.times else {}
        columns = [
            f"{kind} in {self.headings[at]!r}" for kind, at in {**self.columns, **times}.items()
        ]
        return ", ".join(columns + [f"labels in {len(self.marks)} columns"] * bool(self.marks))

    def file(self, row: Row) -> str:
        return row.cell(self.columns["path"]).replace("\\", "/")

    def label(self, row: Row) -> str | None:
        return label_in(row.cell(self.columns.get("label"))) or None

    def labels(self, row: Row) -> tuple[str, ...]:
        if self.marks:
            return tuple(tag for column, tag in self.marks.items() if mark_in(row.cell(column)))
        label = self.label(row) or ""
        return (label,) if self.tags is None else self.tags[label]

    def fold(self, row: Row) -> int | None:
        match = _FOLD.fullmatch(row.cell(self.columns.get("fold")))
        return int(match[1]) if match else None

    def group(self, row: Row) -> str | None:
        return as_label(row.cell(self.columns.get("group"))).casefold() or None

    def part(self, row: Row) -> str | None:
        return self.parts.get(row.cell(self.columns.get("split")))

    def fault(self, row: Row) -> str | None:
        """Why the row cannot be used, if it cannot. A test row needs no fold."""
        if len(row.cells) > len(self.headings):
            return (
                f"there are {len(row.cells)} cells, not {len(self.headings)}. "
                "Put quotes around a value that holds the separator."
            )
        try:
            if self.times and not self.times.span(row) and self.label(row):
                return f"{self.label(row)!r} has no times. Fill them in, or remove the label."
        except InputError as error:
            return str(error)
        for column, tag in self.marks.items():
            if mark_in(row.cell(column)) is None:
                return f"{tag!r} is {row.cell(column)!r}, and must be 0 or 1."
        for kind, column in self.columns.items():
            cell = row.cell(column)
            if kind == "label" and (self.times or self.tags):
                continue
            if kind == "group" or (kind == "fold" and self.part(row) == "test"):
                continue
            if not cell:
                return f"the {kind} is missing. Fill it in, or remove the row."
            if kind == "fold" and self.fold(row) is None:
                return f"the fold {cell!r} is not a whole number."
            if kind == "split" and self.part(row) is None:
                return f"the split {cell!r} is none of train, val and test."
        return None


def read_manifest(
    path: Path,
    chosen: Mapping[str, str],
    problems: list[str],
    *,
    labelled: bool = True,
    task: Task | None = None,
    root: Path | None = None,
    recording: Path | None = None,
) -> Manifest:
    """The table, with the rows that make sense. Each other row adds a line to ``problems``.

    ``chosen`` has the headings that the user named, by kind of column. Unless it is to be
    ``labelled``, only its path and split columns are read. Without a ``task``, it is read for what
    it holds. Events with no file are of ``recording``, or of one that is found under ``root``.
    """
    rows = read_rows(path)
    if not any(names_a_clip(cell) for row in rows for cell in row.cells):
        if labelled and (rows or recording) and track_rows(rows):
            recording = recording or recording_of(path, root)
            rows = track_rows(rows, Path(os.path.relpath(recording, root or path.parent))) or []
        elif recording:
            raise InputError(
                f"{path} has the name of {recording}, but no events. Each row needs a start, an "
                "end and a label. If it is no annotation, rename it."
            )
    preamble = [*takewhile(lambda row: not any(map(names_a_clip, row.cells)), rows)]
    known = {*map(as_heading, chosen.values())}.union(*HEADINGS.values())

    def known_headings(row: Row) -> int:
        return len(known.intersection(map(as_heading, row.cells)))

    if len(preamble) == len(rows):
        raise InputError(
            f"{path} names no audio or .npy file. A manifest has a row a clip, "
            "with its file name, extension included, and its label."
        )
    header = max(reversed(preamble), key=known_headings, default=None)
    times, marks, timed = None, {}, labelled and task != "label"
    if header and (known_headings(header) or len(header.cells) > 1):
        rows = [row for row in rows if row.line > header.line and row.cells != header.cells]
        headings, times = header.cells, find_times(path, header, rows) if timed else None
        columns = _columns_by_heading(path, header, rows, chosen, times)
        if labelled and "label" not in columns and len(headings) > 1:
            marks = _find_labels(path, header, rows, columns, times)
    elif chosen:
        raise InputError(f"{path} has no header, so it has no column {min(chosen.values())!r}.")
    else:
        rows = rows[len(preamble) :]
        times = find_times(path, None, rows) if timed else None
        headings, columns = _event_columns(rows, times) if times else _columns_by_content(rows)
    parts = _find_split(path, headings, rows, columns)
    if not labelled:
        columns = {kind: columns[kind] for kind in ("path", "split") if kind in columns}

    manifest = Manifest(path, headings, columns, [], parts, times, marks=marks)
    if "label" in columns and not times and task != "label":
        surely = task == "tags" or as_heading(headings[columns["label"]]) == "tags"
        manifest = replace(manifest, tags=_tags(manifest, rows, surely=surely))
    unlabelled, needs_labels = 0, "label" in columns and not (times or manifest.tags)
    for row in rows:
        if needs_labels and manifest.part(row) == "test" and not manifest.label(row):
            unlabelled += 1
        elif fault := manifest.fault(row):
            problems.append(f"{path}, line {row.line}: {fault}")
        else:
            manifest.rows.append(row)
    if unlabelled:
        warnings.warn(
            f"{path}: left out {counted(unlabelled, 'test row')} with no label. "
            "`fastasc predict` takes this list, and labels them.",
            stacklevel=2,
        )
    return manifest


def _tags(
    manifest: Manifest, rows: Sequence[Row], *, surely: bool
) -> dict[str, tuple[str, ...]] | None:
    """What is in each label, if some are lists or some file has rows with different ones."""
    labels = {manifest.label(row) or "" for row in rows}
    firsts: dict[str, str] = {}
    keys = ((manifest.file(row), spelling_key(manifest.label(row) or "")) for row in rows)
    differ = (key and firsts.setdefault(file, key) != key for file, key in keys)
    return (
        split_labels(labels, surely_lists=surely)
        if surely or join_in(labels) or any(differ)
        else None
    )


def _ask_for(path: Path, header: Row, kind: str, cause: str) -> InputError:
    choices = ", ".join(repr(cell) for cell in header.cells if cell)
    return InputError(
        f"{path}, line {header.line}: {cause}. Use --{kind}-column to name one of {choices}."
    )


def _find_labels(
    path: Path, header: Row, rows: Sequence[Row], columns: dict[str, int], times: Times | None
) -> dict[int, str]:
    """Add the events' only column of text to ``columns``, or else return the columns of 0 and 1."""
    flags = (at for at, cell in enumerate(header.cells) if as_heading(cell) in _FLAG_HEADINGS)
    if times:
        found = label_candidates(header, rows, {*columns.values(), times.start, times.end})
        if len(found) < 2:
            columns.update(("label", column) for column in found)
            return {}
    elif marks := tag_columns(header, rows, {*columns.values(), *flags}):
        return marks
    raise _ask_for(path, header, "label", "no column is headed 'label'")


def _event_columns(rows: Sequence[Row], times: Times) -> tuple[tuple[str, ...], dict[str, int]]:
    """As in TUT's lists, the label follows the times, and a scene may stand before them."""
    file, count = _file_columns(rows[0])[0], max(len(row.cells) for row in rows)
    others = [c for c in (*range(times.end + 1, count), *reversed(range(times.start))) if c != file]
    columns = {"path": file} | ({"label": others[0]} if others else {})
    kinds = {file: "filename", times.start: "start", times.end: "end"} | dict.fromkeys(
        others[:1], "label"
    )
    return tuple(kinds.get(column, f"column{column + 1}") for column in range(count)), columns


def _columns_by_heading(
    path: Path, header: Row, rows: Sequence[Row], chosen: Mapping[str, str], times: Times | None
) -> dict[str, int]:
    where, headings = f"{path}, line {header.line}", [*map(as_heading, header.cells)]
    ask_for, columns = partial(_ask_for, path, header), {}
    first = next(row for row in rows if any(map(names_a_clip, row.cells)))
    kinds = HEADINGS
    if times:  # Raven adds a column for annotations, which may stay empty beside one's own
        filled = {name for at, name in enumerate(headings) if any(row.cell(at) for row in rows)}
        kinds = HEADINGS | {"label": tuple(name for name in EVENT_HEADINGS if name in filled)}
    for kind, usual in kinds.items():
        names = [as_heading(chosen[kind])] if kind in chosen else usual
        if name := next((name for name in names if name in headings), None):
            if headings.count(name) > 1:
                raise InputError(f"{where}: two columns are headed {name!r}. Rename one.")
            columns[kind] = headings.index(name)
        elif kind in chosen:
            raise ask_for(kind, f"no column is headed {chosen[kind]!r}")
    if "path" not in chosen and not names_a_clip(first.cell(columns.get("path"))):
        file, *others = _file_columns(first)
        if others:
            raise ask_for("path", "several columns name clips")
        if file >= len(headings):
            raise InputError(f"{where}: the column of files has no heading. Head it 'filename'.")
        columns["path"] = file
    return columns


def _columns_by_content(rows: Sequence[Row]) -> tuple[tuple[str, ...], dict[str, int]]:
    """The file, then its label; then its fold, if that column counts from 1; then its group."""
    file, count = _file_columns(rows[0])[0], len(rows[0].cells)
    others = [*range(file + 1, count), *reversed(range(file))]  # rightwards, then leftwards
    columns = {"path": file}
    for column in others:
        values = {row.cell(column) for row in rows}
        is_split = all(as_heading(value) in PARTS for value in values)
        if is_split and ("label" in columns or len(values) > 1):  # a train may be a label
            columns.setdefault("split", column)
        elif "label" not in columns:
            columns["label"] = column
        elif "group" not in columns:
            counts = values == {str(number + 1) for number in range(len(values))}
            columns["fold" if counts and "fold" not in columns else "group"] = column
    kinds = {column: kind for kind, column in columns.items()} | {file: "filename"}
    return tuple(kinds.get(column, f"column{column + 1}") for column in range(count)), columns


def _file_columns(row: Row) -> list[int]:
    return [column for column, cell in enumerate(row.cells) if names_a_clip(cell)]


def _find_split(
    path: Path, headings: Sequence[str], rows: Sequence[Row], columns: dict[str, int]
) -> dict[str, str]:
    """Add any split column to ``columns``, and return the part that each of its values means."""
    names = [*map(as_heading, headings)]
    for column in sorted(range(len(names)), key=lambda column: names[column] != "split"):
        if column in (columns["path"], columns.get("label")):
            continue
        values = Counter(row.cell(column) for row in rows)
        if not (parts := _parts_named(names[column], values)):
            if names[column] == "split" and len(values) > 1 and column not in columns.values():
                warnings.warn(
                    f"{path}: the split column is ignored, as it holds neither 'train' nor "
                    "'test'. If it numbers the folds, use --fold-column split.",
                    stacklevel=2,
                )
            continue
        columns["split"] = column
        if columns.get("fold") == column:
            del columns["fold"]
        # DCASE trains on its development set. Beside a training set, it is for validation.
        development = "validation" if "train" in parts.values() else "train"
        parts = {value: development if p == "development" else p for value, p in parts.items()}
        validation = "validation" if "test" in parts.values() else "test"
        return {value: validation if p == "validation" else p for value, p in parts.items()}
    return {}


def has_a_meaning(heading: str) -> bool:
    """Whether a column with this heading may be read as files, labels, folds, groups or times."""
    name = as_heading(heading)
    is_usual = any(name in usual for usual in (*HEADINGS.values(), _FLAG_HEADINGS))
    return is_usual or bool(_SPLIT_HEADING.fullmatch(name) or heads_times(name))


def _parts_named(heading: str, values: Counter[str]) -> dict[str, str]:
    """The part that each value of a column names, if it is a split. A stray value names none."""
    if no_yes := _FLAG_HEADINGS.get(heading):
        flags = {value: _FLAGS.get(re.sub(r"[.,]0+$", "", value.lower())) for value in values}
        return {value: no_yes[flag] for value, flag in flags.items() if flag is not None}
    common = values.most_common(len(PARTS))
    parts = {value: part for value, _ in common if (part := part_named(value))}
    named = sum(values[value] for value in parts)
    is_split = (
        heading.endswith("split")
        or (_SPLIT_HEADING.fullmatch(heading) and named + values[""] == values.total())
        or (len({*parts.values()}) > 1 and named > 0.8 * (values.total() - values[""]))
    )
    return parts if is_split else {}


def part_named(name: str) -> str | None:
    """The part of a split that a name such as ``Train``, ``test_set`` or ``val2`` stands for."""
    return PARTS.get(re.sub(r"(set|data|split|audio|soundscapes)?\d*$", "", as_heading(name)))


def locate(manifest: Manifest, root: Path | None) -> tuple[Path, list[str | None]]:
    """The folder at which the paths start, and each row's file, or None if it is not there.

    The whole table is read one way, so a lost file is never replaced by a namesake elsewhere.
    """
    start = root or manifest.path.parent
    files = _find_all(manifest, _finder_below(start))
    if not any(files) and root is None and start.resolve().name.lower() in TABLE_FOLDERS:
        start = start.parent if start.name.lower() in TABLE_FOLDERS else start.resolve().parent
        files = _find_all(manifest, _finder_below(start))
    if (
        not any(files)
        and start.is_dir()
        and not any("/" in manifest.file(r) for r in manifest.rows)
    ):
        files = _find_all(manifest, _finder_at_any_depth(start))
    if not any(files) and root is None and manifest.times:  # as `detect` wrote them, from here
        files = _find_all(manifest, _finder_below(Path()))
    return start, files


def _find_all(manifest: Manifest, find: Callable[[str], str | None]) -> list[str | None]:
    return [find(manifest.file(row)) for row in manifest.rows]


def nfc(name: str) -> str:
    """One spelling of a name's accents. macOS and other systems differ, and tables travel."""
    return unicodedata.normalize("NFC", name)


def _finder_below(root: Path) -> Callable[[str], str | None]:
    @cache
    def spellings(folder: Path) -> dict[str, str]:
        return (
            {nfc(entry.name): entry.name for entry in folder.iterdir()} if folder.is_dir() else {}
        )

    def find(name: str) -> str | None:
        path = root / name
        if not name.isascii() and not path.exists():
            path = root
            for part in Path(name).parts:
                path /= spellings(path).get(nfc(part), part)
        return str(path) if os.path.isfile(path) else None  # noqa: PTH113, as 3.12's may raise

    return find


def _finder_at_any_depth(root: Path) -> Callable[[str], str | None]:
    by_name = defaultdict(list)
    for path in clips_under(root):
        by_name[nfc(path.name)].append(str(path))

    def find(name: str) -> str | None:
        namesakes = by_name.get(nfc(name), [])
        if len({*map(nfc, namesakes)}) > 1:
            raise InputError(
                f"{name} could be any of {some_of(namesakes)}. "
                "List it with its folder, or use --root to name the folder of the audio."
            )
        return namesakes[0] if namesakes else None

    return find


def listed_files(
    path: PathLike, root: PathLike | None = None, path_column: str | None = None
) -> tuple[list[Path], str]:
    """The files that a table lists, each once, and a line that says how it was read.

    The table needs no labels. If a split column marks test rows, only those are given. A file
    that does not exist is given too, to be reported when it is opened.
    """
    problems: list[str] = []
    chosen = {} if path_column is None else {"path": path_column}
    manifest = read_manifest(Path(path), chosen, problems, labelled=False)
    if problems:
        raise refusal(problems)
    start, found = locate(manifest, None if root is None else Path(root))
    wanted = "test" if "test" in manifest.parts.values() else None
    files = dict.fromkeys(
        Path(file) if file else start / manifest.file(row)
        for row, file in zip(manifest.rows, found, strict=True)
        if wanted in (None, manifest.part(row))
    )
    rows = counted(len(files), "test file" if wanted else "file")
    return [*files], f"{path}: a list, with {manifest.description}; {rows}."


def refusal(problems: Sequence[str], most: int = 10) -> InputError:
    """One error that lists the first of the problems."""
    rest = [f"That leaves {counted(len(problems) - most, 'more problem')}."]
    return InputError("\n".join([*problems[:most], *rest * (len(problems) > most)]))
