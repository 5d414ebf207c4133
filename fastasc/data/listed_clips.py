"""Makes a data set's clips of listed files, with their labels, tags, events, splits and folds."""

import os
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from fastasc.data.annotations import WHOLE_FILES, length_if_under
from fastasc.data.dataset import Clip, Dataset, Fold, Task, numbered_folds
from fastasc.data.events import Event
from fastasc.data.files import (
    PathLike,
)
from fastasc.data.groups import copies_among, facts_in_name
from fastasc.data.labels import as_label, one_spelling, spelling_key
from fastasc.data.manifest import (
    Cells,
    Manifest,
    locate,
    nfc,
    read_manifest,
)
from fastasc.data.table import Row, as_heading
from fastasc.data.wording import counted, some_of
from fastasc.errors import InputError

_FOLD_LIST = re.compile(r"fold(\d+)_(train|evaluate|test)\.(?:txt|csv|tsv)")
UNNAMED = "event"
"""The label of all events, where none has one."""

type Marked = tuple[Clip, Manifest, Row]
"""A recording, and a row of a table that annotates it."""


def from_manifest(
    path: Path,
    root: PathLike | None,
    chosen: Mapping[str, str],
    task: Task | None,
    problems: list[str],
) -> Dataset:
    root = None if root is None else Path(root)
    manifest = read_manifest(path, chosen, problems, task=task, root=root)
    if not ("label" in manifest.columns or manifest.marks or manifest.times):
        raise InputError(f"{path} lists files but no labels. Add a column headed 'label'.")
    files = located(manifest, root, problems)
    rows = [row for row, file in zip(manifest.rows, files, strict=True) if file]
    columns = {as_label(name): column for column, name in enumerate(manifest.headings) if name}
    # Columns of 0 and 1 with one mark in each row are a label each.
    marks = {len(manifest.labels(row)) for row in rows} if manifest.marks else {1}
    is_single = not (manifest.times or manifest.tags) and marks == {1}
    listed = [
        named_clip(
            file,
            manifest.labels(row)[0] if is_single else "",
            manifest.group(row),
            Cells(columns, row),
        )
        for row, file in zip(rows, filter(None, files), strict=True)
    ]
    listed = first_mentions(path, listed, problems, may_repeat=not is_single)
    if manifest.times:
        mark_events(
            path, [(c, manifest, row) for c, row in zip(listed, rows, strict=True)], problems
        )
    elif not is_single:
        give_tags(path, zip(listed, map(manifest.labels, rows), strict=True), problems)
    clips = tuple(dict.fromkeys(listed))

    def one_each[Value](kind: str, values: Iterable[Value]) -> dict[Clip, Value]:
        by_clip: dict[Clip, Value] = {}
        for clip, value in zip(listed, values, strict=True) if kind in manifest.columns else ():
            if (other := by_clip.setdefault(clip, value)) != value:
                problems.append(
                    f"{path}: {clip.path} is in {kind}s {other} and {value}, "
                    "so it would be in both training and test. Keep one of its rows."
                )
        return by_clip

    parts, split = one_each("split", map(manifest.part, rows)), None
    if "test" in manifest.parts.values():
        train, test = (tuple(c for c in clips if parts[c] == part) for part in ("train", "test"))
        split = Fold(1, train, test)
    numbers = one_each("fold", map(manifest.fold, rows))
    folds = numbered_folds({c: fold for c, fold in numbers.items() if parts.get(c) != "test"})
    layout = f"a manifest, with {manifest.description}"
    dataset = Dataset(
        path, clips, folds or ((split,) if split and split.test else ()), split, layout, (path,)
    )
    if clips and not dataset.given_folds and path.stem.lower() == "meta":
        return _with_fold_lists(
            dataset, manifest, zip(map(manifest.file, rows), listed, strict=True), problems
        )
    return dataset


def located(manifest: Manifest, root: Path | None, problems: list[str]) -> list[str | None]:
    """Each row's file. Those that do not exist are None, and a problem."""
    start, files = locate(manifest, root)
    if lost := [row for row, file in zip(manifest.rows, files, strict=True) if not file]:
        lines = some_of(row.line for row in lost[1:])
        more = f" (and {len(lost) - 1} more: lines {lines})" if lines else ""
        problems.append(
            f"{manifest.path}, line {lost[0].line}: "
            f"{manifest.file(lost[0])} does not exist{more}.\n"
            f"Paths are read relative to {start.absolute()}; use --root to name another folder."
        )
    return files


def _with_fold_lists(
    dataset: Dataset, manifest: Manifest, named: Iterable[tuple[str, Clip]], problems: list[str]
) -> Dataset:
    """With the folds of DCASE's ``evaluation_setup``, if any. ``named`` are the clips as listed."""
    setup = manifest.path.parent / "evaluation_setup"
    lists: dict[int, dict[str, Path]] = {}
    for path in sorted(setup.glob("fold*")):
        if match := _FOLD_LIST.fullmatch(path.name):
            lists.setdefault(int(match[1]), {})[match[2]] = path
    if not lists:
        return dataset
    clips: dict[str, Clip | None] = {nfc(manifest.file(row)): None for row in manifest.rows}
    clips |= {nfc(name): clip for name, clip in named}  # a lost file has been reported already

    def listed(path: Path) -> tuple[Clip, ...]:
        table, found = read_manifest(path, {}, problems), {}
        for row in table.rows:
            name, label = nfc(table.file(row)), table.label(row)
            where = f"{path}, line {row.line}: {name}"
            if name not in clips:
                problems.append(f"{where} is not in the data set's manifest.")
            elif clip := clips[name]:
                found[clip] = True
                if (
                    label
                    and clip.task == "label"
                    and spelling_key(label) != spelling_key(clip.label)
                ):
                    problems.append(
                        f"{where} is {label!r} here but {clip.label!r} in the manifest."
                    )
        return tuple(found)

    folds = []
    for number, parts in sorted(lists.items()):
        train, test = parts.get("train"), parts.get("evaluate", parts.get("test"))
        if train is None or test is None:
            problems.append(f"{setup}: fold {number} needs a train list and an evaluate list.")
            continue
        folds.append(fold := Fold(number, listed(train), listed(test)))
        if shared := sorted(clip.path for clip in {*fold.train} & {*fold.test}):
            problems.append(
                f"{train} and {test} share {counted(len(shared), 'file')}, so the test would "
                f"not be fair. Remove from one list: {some_of(shared)}."
            )
    tables = *dataset.tables, *(path for parts in lists.values() for path in parts.values())
    layout = f"a DCASE folder, with {manifest.description}"
    return replace(dataset, given_folds=tuple(folds), layout=layout, tables=tables)


def named_clip(file: str, label: str, group: str | None, columns: Mapping[str, str]) -> Clip:
    """The file's name fills in what the manifest does not say."""
    facts = facts_in_name(file)
    recording = facts.pop("recording", None)
    if facts:
        headings = {*map(as_heading, columns)}
        columns = {**columns, **{name: facts[name] for name in facts if name not in headings}}
    return Clip(file, label, group or recording, columns)


def place_finder() -> Callable[[Clip], str]:
    """``Clip.place``, but quicker for many clips, as it resolves each folder once."""
    real_folder = cache(os.path.realpath)

    def place_of(clip: Clip) -> str:
        folder, name = os.path.split(clip.file)
        return clip.place if os.path.islink(clip.file) else f"{real_folder(folder)}/{name}"  # noqa: PTH114

    return place_of


def give_tags(
    source: Path, listed: Iterable[tuple[Clip, Iterable[str]]], problems: list[str]
) -> None:
    """Give each clip the tags of all its mentions."""
    tags: dict[Clip, set[str]] = defaultdict(set)
    for clip, own in listed:
        tags[clip].update(own)
    spellings = one_spelling((tag for own in tags.values() for tag in own), source, problems)
    for clip, own in tags.items():
        clip.tags = tuple(sorted({spellings[tag] for tag in own}))
        clip.label = ",".join(clip.tags)


def first_mentions(
    source: Path, clips: list[Clip], problems: list[str], *, may_repeat: bool = False
) -> list[Clip]:
    """For each clip, the first that is the same file. Each label is given one spelling."""
    spellings = one_spelling((clip.label for clip in clips), source, problems)
    place_of, firsts, repeats = place_finder(), [], []
    by_place: dict[str, Clip] = {}
    for clip in clips:
        clip.label, place = spellings[clip.label], place_of(clip)
        first = by_place.setdefault(nfc(place), clip)
        # Linux holds a name in both Unicode forms as two files. They are one if they are equal.
        if first is not clip and place_of(first) != place and not copies_among([first, clip]):
            first = by_place.setdefault(f"\0{place}", clip)
        firsts.append(first)
        if first.label != clip.label:
            problems.append(
                f"{clip.path} is labelled both {first.label!r} and {clip.label!r}. "
                "Keep one, or list the file with both in a manifest, for --task tags."
            )
        elif first is not clip and not may_repeat:
            repeats.append(clip.file)
    if repeats:
        warnings.warn(f"Listed more than once, and used once: {some_of(repeats)}.", stacklevel=5)
    return firsts


def mark_events(source: Path, marked: Sequence[Marked], problems: list[str]) -> None:
    """Give each clip the events of its rows. Raven has a row for each view of an event."""
    spellings = one_spelling((m.label(row) or "" for _, m, row in marked), source, problems)
    unnamed = "" if any(spellings) else UNNAMED
    lines: dict[Clip, dict[Event, str]] = defaultdict(dict)
    for clip, manifest, row in marked:
        own = lines[clip]
        if span := manifest.times and manifest.times.span(row):
            label = spellings[manifest.label(row) or ""] or unnamed
            own.setdefault(Event(*span, label), f"{manifest.path}, line {row.line}")
    for clip, own in lines.items():
        clip.events = tuple(sorted(event for event in own if event.label))
        named = {(event.start, event.end) for event in clip.events}
        length = length_if_under(clip.path, max((event.end for event in own), default=0))
        for event, line in own.items():
            if (event.start, event.end) not in named:
                problems.append(f"{line}: the label is missing. Fill it in, or remove the row.")
            elif length is not None and not event.lies_within(length):
                problems.append(
                    f"{line}: the event ends at {event.end:g} s, but {clip.path} lasts "
                    f"{length:g} s. Give its times in seconds from the file's start. {WHOLE_FILES}"
                )
