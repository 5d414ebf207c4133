"""Opens a DCASE folder, a manifest, a folder per class, or a folder of annotated recordings."""

import os
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from fastasc.data.annotations import WHOLE_FILES, holds_events, length_if_under, tracks_in
from fastasc.data.dataset import Clip, Dataset, Fold, Task, labels_of, numbered_folds, require_task
from fastasc.data.events import Event
from fastasc.data.files import (
    CLIP_SUFFIXES,
    FRAMES_SUFFIX,
    PathLike,
    as_path,
    clips_under,
    is_lost_folder,
    names_a_clip,
    visible_entries,
)
from fastasc.data.groups import copies_among, facts_in_name, infer_groups
from fastasc.data.labels import as_label, one_spelling, spelling_key
from fastasc.data.manifest import (
    TABLE_FOLDERS,
    Cells,
    Manifest,
    locate,
    nfc,
    part_named,
    read_manifest,
    refusal,
)
from fastasc.data.table import Row, as_heading, read_table
from fastasc.data.tags import join_in, split_labels
from fastasc.data.wording import counted, some_of
from fastasc.errors import InputError

_FOLD_FOLDER = re.compile(
    r"(.*[\W_])?(cv|k)?folds?[\W_]*(\d+|[a-j]|one|two)([\W_].*)?"
    r"|(split|cv|partition|subset)[\W_]*(\d+|[a-j])|\d+[\W_]*fold",
    re.IGNORECASE,
)
_AUDIO_FOLDER = re.compile(r"(audio|wav|clip|recording|sound)s?(files|data)?|data")
_FORMAT_FOLDER = re.compile(
    r"((audio|wav|flac|ogg|opus|mp3|m4a|aiff?|npy|file|feature|original|raw|converted|resampled"
    r"|processed|augmented)s?|\d+k(hz)?)+\d*"
)
_CREDITS = re.compile(r"licen[cs]|credit|attribution|copyright|author|readme|checksum|md5|sha\d")
_FILE_FACTS = re.compile(r"(file)?(name|path|size)?|url|link|source|duration.*|length|samplerate")
_EVENT_ROW = re.compile(rb"(?m)^[^\t\n]+\.[A-Za-z]\w+\t(\w+\t)?\d*\.\d+\t[\d.]+\t")
_FOLD_LIST = re.compile(r"fold(\d+)_(train|evaluate|test)\.(?:txt|csv|tsv)")
_NO_COLUMNS: dict[str, str] = {}
_UNNAMED = "event"
"""The label of all events, where none has one."""

type _Folders = dict[str, list[str]]
"""The clips under each of a folder's folders, by its name."""
type _Marked = tuple[Clip, Manifest, Row]
"""A recording, and a row of a table that annotates it."""


def open_dataset(
    path: PathLike,
    *,
    root: PathLike | None = None,
    path_column: str | None = None,
    label_column: str | None = None,
    fold_column: str | None = None,
    group_column: str | None = None,
    task: Task | None = None,
) -> Dataset:
    """Open a folder per class, a manifest, a folder that holds one, or annotated recordings.

    Clips have a ``"label"`` each, ``"tags"`` or ``"events"``, as the data shows or ``task`` says.

    A manifest's paths start at ``root``, which defaults to the manifest's folder. Its columns need
    naming only where their headings are not the usual ones. ``label_column="folders"`` takes the
    class folders although a table lies beside them.

    Pieces and copies of one recording are put in one group, unless a column gives their groups.
    ``group_column="none"`` makes each file a recording of its own.
    """
    columns = {"path": path_column, "label": label_column, "fold": fold_column}
    dataset, problems = survey(path, root, columns | {"group": group_column}, task)
    if problems:
        raise refusal(problems)
    return dataset


def as_dataset(data: PathLike | Dataset, task: Task | None = None) -> Dataset:
    return data.for_task(task) if isinstance(data, Dataset) else open_dataset(data, task=task)


def survey(
    path: PathLike,
    root: PathLike | None,
    columns: Mapping[str, str | None],
    task: Task | None = None,
) -> tuple[Dataset, list[str]]:
    """As much of the data set as makes sense, and what is wrong with the rest."""
    require_task(task)
    source = as_path(path, "a path, or a Dataset such as from Dataset.from_arrays")
    if not source.exists():
        raise InputError(f"{source} does not exist.")
    if names_a_clip(source.name) and not source.is_dir():
        raise InputError(f"{source} is one clip. Give a manifest, or a folder per class.")
    chosen = {kind: name for kind, name in columns.items() if name is not None}
    ungrouped = chosen.get("group") == "none" and chosen.pop("group")
    by_folder = source.is_dir() and chosen.get("label") == "folders" and chosen.pop("label")
    tables = [] if by_folder else _manifests_in(source) if source.is_dir() else [source]

    problems: list[str] = []
    tracks = _tracks(source, tables, task) if source.is_dir() and not by_folder else {}
    if tracks:
        dataset = _from_tracks(source, tracks, chosen, problems)
        if task is None and not chosen:
            _refuse_if_in_class_folders(dataset)
    elif source.is_dir() and root is None and not chosen:
        dataset = _from_folder(source, tables, task, problems)
    elif tables:
        dataset = _from_manifest(_only(tables), root, chosen, task, problems)
    else:
        raise InputError(f"--root and the column options need a manifest, and {source} holds none.")
    if not dataset.clips:
        raise refusal(problems)
    if ungrouped:
        for clip in dataset.clips:
            clip.group = None
    else:
        infer_groups(dataset.clips)
    return dataset.for_task(task), problems


def _tracks(folder: Path, tables: list[Path], task: Task | None) -> dict[Path, Path | None]:
    """The tables of events, unless one manifest or class folders label the audio.

    Each has the recording that it is named after, but for Raven's that name their own.
    """
    tracks, recordings, strays = ({}, 0, []) if task == "label" else tracks_in(folder)
    if others := [table for table in tables if table not in tracks]:
        are_parts = _parts_of_a_split([table.stem for table in tables])
        if len(tables) > 1 and all(map(_is_combined_raven, others)) and not are_parts:
            return {**tracks, **dict.fromkeys(others)}
        return {}
    if not tracks:
        return {}
    annotated = {*tracks.values()}
    if task or 2 * len(annotated) > recordings or any(folder == p.parent for p in annotated):
        if unused := [*filter(holds_events, strays)]:
            warnings.warn(
                f"Left out, as no recording has their name: {some_of(unused)}.", stacklevel=4
            )
        return {**tracks}
    warnings.warn(
        f"The events in {some_of(tracks)} are ignored, as most recordings have none. "
        "To learn from them, and not from the folders' names, use --task events.",
        stacklevel=4,
    )
    return {}


def _from_tracks(
    folder: Path, tracks: Mapping[Path, Path | None], chosen: Mapping[str, str], problems: list[str]
) -> Dataset:
    """A recording may have several tables. One that has none is not used."""
    marked: list[_Marked] = []
    clips: dict[str, Clip] = {}
    label_columns = set()

    @cache
    def clip_at(file: str) -> Clip:
        clip = _clip(file, "", None, _NO_COLUMNS)
        return clips.setdefault(clip.place, clip)

    for table, recording in tracks.items():
        manifest = read_manifest(table, chosen, problems, recording=recording)
        files: Sequence[str | None] = [str(recording)] * len(manifest.rows)
        if not recording or len({*map(manifest.file, manifest.rows)}) > 1:
            # Raven names the table of several files after the first.
            files = _located(manifest, folder, problems)
        for file, row in zip(files, manifest.rows, strict=True):
            marked += [(clip_at(file), manifest, row)] if file else []
        if "label" in manifest.columns:
            label_columns.add(repr(manifest.headings[manifest.columns["label"]]))
    _mark_events(folder, marked, problems)
    labels = f", with label in {some_of(sorted(label_columns))}" if label_columns else ""
    used = tuple(clip for clip in clips.values() if clip.events is not None)
    inner = {name for clip in used for name in _folders_below(folder, clip)}
    if len(parts := _parts_of_a_split(sorted(inner))) > 1:
        raise InputError(
            f"The folders in {folder} ({some_of(parts)}) are parts of a split. Name one of them."
        )
    return Dataset(folder, used, layout=f"a table for each recording{labels}", tables=(*tracks,))


def _folders_below(folder: Path, clip: Clip) -> tuple[str, ...]:
    return clip.path.relative_to(folder).parts[:-1] if clip.path.is_relative_to(folder) else ()


def _refuse_if_in_class_folders(dataset: Dataset) -> None:
    """Folders may be classes, and not sites, if the events have their names or have none."""
    below = (_folders_below(dataset.source, clip) for clip in dataset.clips)
    folders = sorted({as_label(names[0]) for names in below if names})
    labels = {*map(spelling_key, labels_of(dataset.clips))}
    if len(folders) > 1 and not labels.isdisjoint([_UNNAMED, *map(spelling_key, folders)]):
        raise InputError(
            f"{dataset.source} can be read in more than one way.\n"
            f"By its folders: clips labelled {some_of(map(repr, folders))}.\n"
            f"By tables such as {dataset.tables[0]}: events with their times.\n"
            "Choose with --label-column folders or --task events."
        )


def _mark_events(source: Path, marked: Sequence[_Marked], problems: list[str]) -> None:
    """Give each clip the events of its rows. Raven has a row for each view of an event."""
    spellings = one_spelling((m.label(row) or "" for _, m, row in marked), source, problems)
    unnamed = "" if any(spellings) else _UNNAMED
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


def _manifests_in(folder: Path) -> list[Path]:
    """Those in the folder itself, or else in its folder of tables."""
    inner = [Path(e) for e in visible_entries(folder) if e.name.lower() in TABLE_FOLDERS]
    for place in (folder, *filter(Path.is_dir, inner)):
        names = (e for e in visible_entries(place) if not names_a_clip(e.name) and e.is_file())
        files = [*map(Path, names)]
        if found := [f for f in files if f.name.lower() in ("meta.txt", "meta.csv", "meta.tsv")]:
            return found
        if found := [f for f in files if f.suffix.lower() in (".csv", ".tsv") and _names_clips(f)]:
            return found
        if found := [f for f in files if f.suffix.lower() == ".txt" and _lists_events(f)]:
            return found
    return []


def _names_clips(table: Path) -> bool:
    with table.open("rb") as file:
        # Without its zeros UTF-16 matches too, and is then refused rather than overlooked.
        start = file.read(2**14).replace(b"\0", b"").lower()
    return any(suffix.encode() in start for suffix in CLIP_SUFFIXES)


def _lists_events(table: Path) -> bool:
    """As Raven's tables of several files do, and TUT's lists."""
    with table.open("rb") as file:
        is_list = _EVENT_ROW.search(file.read(2**12)) and _names_clips(table)
    return bool(is_list) or _is_combined_raven(table)


def _is_combined_raven(table: Path) -> bool:
    with table.open("rb") as file:
        return re.search(rb"Begin Time.*Begin (File|Path)", file.readline(2**14)) is not None


def _only(tables: list[Path]) -> Path:
    if len(tables) > 1:
        raise InputError(
            f"{tables[0].parent} holds several manifests. Name one: {some_of(tables)}."
        )
    return tables[0]


def _from_folder(
    folder: Path, tables: list[Path], task: Task | None, problems: list[str]
) -> Dataset:
    """By its class folders or by its manifest. If it has both, they must agree."""
    entries = visible_entries(folder)
    inner = [entry.name for entry in entries if entry.is_dir()]
    if tables and (len(inner) < 2 or "evaluation_setup" in inner):
        return _from_manifest(_only(tables), None, {}, task, problems)
    folders = {name: files for name in inner if (files := [*map(str, clips_under(folder / name))])}
    features = [n for n in folders if _are_frames(folders[n]) and _mirrored(folder, n, folders)]
    folders = {name: files for name, files in folders.items() if name not in features}
    odd, why = _not_classes(folder, folders)
    classes = [n for n in folders if n not in odd and not _AUDIO_FOLDER.fullmatch(as_heading(n))]
    if tables and len(classes) < 2:
        return _from_manifest(_only(tables), None, {}, task, problems)
    tables = [*filter(_may_hold_labels, tables)]
    if why:
        raise InputError(why + "".join(f" To use the table {t}, name it." for t in tables[:1]))

    lost = [entry.path for entry in entries if is_lost_folder(entry)]
    lost += [file for files in folders.values() for file in files if not names_a_clip(file)]
    problems += (
        f"{link} is a link to {Path(link).readlink()}, which does not exist. "
        "Restore its target, or remove the link."
        for link in lost
    )
    if not folders and not lost:
        raise InputError(
            f"{folder} holds neither a manifest nor folders of audio. "
            "Put each class in a folder of its own, or list files and labels in meta.csv."
        )
    clips = [
        _clip(file, label, None, _NO_COLUMNS)
        for label, files in zip(map(as_label, folders), folders.values(), strict=True)
        for file in filter(names_a_clip, files)
    ]
    unique = tuple(dict.fromkeys(_first_mentions(folder, clips, problems)))
    names = labels_of(unique)
    if task == "tags" or (task is None and join_in(names)):
        tags = split_labels(names, surely_lists=True)
        _tag(folder, ((clip, tags[clip.label]) for clip in unique), problems)
    dataset = Dataset(folder, unique, layout="a folder per class")
    if tables:
        return _agreed(dataset, classes, tables, task, problems)
    if features:
        warnings.warn(
            f"Left out, as features of the other folders: {some_of(features)}.", stacklevel=4
        )
    if loose := [entry.name for entry in entries if entry.is_file() and names_a_clip(entry.name)]:
        warnings.warn(f"Left out, as they are in no class folder: {some_of(loose)}.", stacklevel=4)
    return dataset


def _are_frames(files: Iterable[str]) -> bool:
    return all(file.lower().endswith(FRAMES_SUFFIX) for file in files)


def _mirrored(folder: Path, name: str, folders: _Folders) -> list[str]:
    """Its neighbours, where most of a folder's clips are in subfolders that have their names."""
    skip, others = len(str(folder / name)) + 1, {nfc(other): other for other in folders}
    del others[nfc(name)]
    found = [others.get(nfc(file[skip:].partition("/")[0])) for file in folders[name]]
    return sorted({*filter(None, found)}) if 2 * found.count(None) < len(found) else []


def _not_classes(folder: Path, folders: _Folders) -> tuple[list[str], str]:
    """Any folders that are no classes, and the message that refuses them."""
    if parts := _parts_of_a_split([*folders]):
        return parts, (
            f"The folders in {folder} ({some_of(parts)}) are parts of a split, not classes. "
            "Name one of them, move them elsewhere, or list the files and labels in meta.csv."
        )
    if len(folders) > 1 and all(_FORMAT_FOLDER.fullmatch(as_heading(name)) for name in folders):
        return [*folders], (
            f"The folders in {folder} ({some_of(folders)}) are versions of the data, not classes. "
            "Name one of them, or list the files and labels in meta.csv."
        )
    way_out = "Move it elsewhere, or if it is a class, list the files and labels in meta.csv."
    frames = [name for name, files in folders.items() if _are_frames(files)]
    if 0 < len(frames) < len(folders):
        return frames, f"{folder / frames[0]} seems to hold features, as it has no audio. {way_out}"
    for name in folders:
        if mirrored := _mirrored(folder, name, folders):
            return [name], (
                f"{folder / name} is no class: it holds folders named as the classes beside it "
                f"({some_of(mirrored)}). {way_out}"
            )
    return [], ""


def _parts_of_a_split(names: list[str]) -> list[str]:
    """Names such as ``fold1``, or ``train_wavs`` with ``test_wavs``. A train may be a class."""
    parts_by_rest: dict[str, dict[str, str]] = defaultdict(dict)
    for name in names:
        words = re.findall(r"[^\W\d_]+", name)
        if part := part_named(name) or next(filter(None, map(part_named, words)), None):
            rest = "" if part_named(name) else " ".join(w for w in words if not part_named(w))
            parts_by_rest[rest.casefold()][name] = part
    split = {name for own in parts_by_rest.values() if len({*own.values()}) > 1 for name in own}
    plain = parts_by_rest[""]
    if len(plain) == len(names) or (len(names) > 2 and "test" in plain.values()):
        split |= {*plain}
    return [name for name in names if name in split or _FOLD_FOLDER.fullmatch(name)]


def _may_hold_labels(table: Path) -> bool:
    """Not so a table of licences or durations, a bare list of files, or a text."""
    if _CREDITS.search(table.stem.lower()) or not _names_clips(table):
        return False
    with suppress(InputError):  # it is reported when the table is read as a manifest
        return not all(
            names_a_clip(cell) or _CREDITS.match(name) or _FILE_FACTS.fullmatch(name)
            for cell in read_table(table)[0].cells
            for name in [as_heading(cell)]
        )
    return True


def _agreed(
    by_folder: Dataset,
    classes: list[str],
    tables: list[Path],
    task: Task | None,
    problems: list[str],
) -> Dataset:
    """The table's reading, which may add folds and groups, if it labels the clips as folders do.

    So too if it lists nothing in the folders that look like ``classes``, but only in ``audio``,
    or if one of its other columns says what the folders are, such as sites or conditions.
    """
    place_of, readings = _place_finder(), []

    def labels(dataset: Dataset) -> dict[str, str]:
        return {nfc(place_of(clip)): spelling_key(clip.label) for clip in dataset.clips}

    def summary(dataset: Dataset) -> str:
        names = some_of(map(repr, labels_of(dataset.clips)))
        how = "with events of" if dataset.task == "events" else "labelled"
        return f"{counted(len(dataset.clips), 'clip')}, {how} {names}"

    def explains_folders(dataset: Dataset, found: dict[str, str]) -> bool:
        if found.keys() != expected.keys() or {*found.values()} & {*expected.values()}:
            return False
        return any(
            all(
                spelling_key(as_label(clip.columns.get(name, ""))) == expected[nfc(place_of(clip))]
                for clip in dataset.clips
            )
            for name in dataset.clips[0].columns
        )

    folder, expected = by_folder.source, labels(by_folder)
    elsewhere = {*expected.values()} - {spelling_key(as_label(name)) for name in classes}
    for table in tables:
        faults: list[str] = []
        try:
            by_table = _from_manifest(table, None, {}, task, faults)
        except InputError as error:
            readings.append(f"{table}, which is refused: {error}")
            continue
        found = labels(by_table)
        agrees = task == "events" if by_table.task == "events" else found == expected
        agrees = agrees or explains_folders(by_table, found)
        if not found:
            warnings.warn(f"{table} is ignored, as it lists no clip that is here.", stacklevel=5)
        elif len(tables) == 1 and (agrees or {*map(expected.get, found)} <= elsewhere):
            problems += faults
            return by_table
        else:
            readings.append(f"{table}: {summary(by_table)}.")
    if not readings:
        return by_folder
    raise InputError(
        f"{folder} can be read in more than one way.\n"
        f"By its folders: {summary(by_folder)}.\n"
        + "".join(f"By the table {reading}\n" for reading in readings)
        + "To use the folders, add --label-column folders, or move the table elsewhere. "
        f"To use a table, name it in place of the folder, as in {tables[0]}."
    )


def _from_manifest(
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
    files = _located(manifest, root, problems)
    rows = [row for row, file in zip(manifest.rows, files, strict=True) if file]
    columns = {as_label(name): column for column, name in enumerate(manifest.headings) if name}
    # Columns of 0 and 1 with one mark in each row are a label each.
    marks = {len(manifest.labels(row)) for row in rows} if manifest.marks else {1}
    is_single = not (manifest.times or manifest.tags) and marks == {1}
    listed = [
        _clip(
            file,
            manifest.labels(row)[0] if is_single else "",
            manifest.group(row),
            Cells(columns, row),
        )
        for row, file in zip(rows, filter(None, files), strict=True)
    ]
    listed = _first_mentions(path, listed, problems, may_repeat=not is_single)
    if manifest.times:
        _mark_events(
            path, [(c, manifest, row) for c, row in zip(listed, rows, strict=True)], problems
        )
    elif not is_single:
        _tag(path, zip(listed, map(manifest.labels, rows), strict=True), problems)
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


def _located(manifest: Manifest, root: Path | None, problems: list[str]) -> list[str | None]:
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


def _clip(file: str, label: str, group: str | None, columns: Mapping[str, str]) -> Clip:
    """The file's name fills in what the manifest does not say."""
    facts = facts_in_name(file)
    recording = facts.pop("recording", None)
    if facts:
        headings = {*map(as_heading, columns)}
        columns = {**columns, **{name: facts[name] for name in facts if name not in headings}}
    return Clip(file, label, group or recording, columns)


def _place_finder() -> Callable[[Clip], str]:
    """``Clip.place``, but quicker for many clips, as it resolves each folder once."""
    real_folder = cache(os.path.realpath)

    def place_of(clip: Clip) -> str:
        folder, name = os.path.split(clip.file)
        return clip.place if os.path.islink(clip.file) else f"{real_folder(folder)}/{name}"  # noqa: PTH114

    return place_of


def _tag(source: Path, listed: Iterable[tuple[Clip, Iterable[str]]], problems: list[str]) -> None:
    """Give each clip the tags of all its mentions."""
    tags: dict[Clip, set[str]] = defaultdict(set)
    for clip, own in listed:
        tags[clip].update(own)
    spellings = one_spelling((tag for own in tags.values() for tag in own), source, problems)
    for clip, own in tags.items():
        clip.tags = tuple(sorted({spellings[tag] for tag in own}))
        clip.label = ",".join(clip.tags)


def _first_mentions(
    source: Path, clips: list[Clip], problems: list[str], *, may_repeat: bool = False
) -> list[Clip]:
    """For each clip, the first that is the same file. Each label is given one spelling."""
    spellings = one_spelling((clip.label for clip in clips), source, problems)
    place_of, firsts, repeats = _place_finder(), [], []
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
