"""Opens a DCASE folder, a manifest, a folder per class, or a folder of annotated recordings."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from fastasc.data.annotations import holds_events, tracks_in
from fastasc.data.dataset import Clip, Dataset, Task, labels_of, require_task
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
from fastasc.data.groups import infer_groups
from fastasc.data.labels import as_label, spelling_key
from fastasc.data.listed_clips import (
    UNNAMED,
    Marked,
    first_mentions,
    from_manifest,
    give_tags,
    located,
    mark_events,
    named_clip,
    place_finder,
)
from fastasc.data.manifest import (
    TABLE_FOLDERS,
    nfc,
    part_named,
    read_manifest,
    refusal,
)
from fastasc.data.table import as_heading, read_table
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
_NO_COLUMNS: dict[str, str] = {}

type _Folders = dict[str, list[str]]
"""The clips under each of a folder's folders, by its name."""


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
        dataset = from_manifest(_only(tables), root, chosen, task, problems)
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
    marked: list[Marked] = []
    clips: dict[str, Clip] = {}
    label_columns = set()

    @cache
    def clip_at(file: str) -> Clip:
        clip = named_clip(file, "", None, _NO_COLUMNS)
        return clips.setdefault(clip.place, clip)

    for table, recording in tracks.items():
        manifest = read_manifest(table, chosen, problems, recording=recording)
        files: Sequence[str | None] = [str(recording)] * len(manifest.rows)
        if not recording or len({*map(manifest.file, manifest.rows)}) > 1:
            # Raven names the table of several files after the first.
            files = located(manifest, folder, problems)
        for file, row in zip(files, manifest.rows, strict=True):
            marked += [(clip_at(file), manifest, row)] if file else []
        if "label" in manifest.columns:
            label_columns.add(repr(manifest.headings[manifest.columns["label"]]))
    mark_events(folder, marked, problems)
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
    if len(folders) > 1 and not labels.isdisjoint([UNNAMED, *map(spelling_key, folders)]):
        raise InputError(
            f"{dataset.source} can be read in more than one way.\n"
            f"By its folders: clips labelled {some_of(map(repr, folders))}.\n"
            f"By tables such as {dataset.tables[0]}: events with their times.\n"
            "Choose with --label-column folders or --task events."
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
        return from_manifest(_only(tables), None, {}, task, problems)
    folders = {name: files for name in inner if (files := [*map(str, clips_under(folder / name))])}
    features = [n for n in folders if _are_frames(folders[n]) and _mirrored(folder, n, folders)]
    folders = {name: files for name, files in folders.items() if name not in features}
    odd, why = _not_classes(folder, folders)
    classes = [n for n in folders if n not in odd and not _AUDIO_FOLDER.fullmatch(as_heading(n))]
    if tables and len(classes) < 2:
        return from_manifest(_only(tables), None, {}, task, problems)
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
        named_clip(file, label, None, _NO_COLUMNS)
        for label, files in zip(map(as_label, folders), folders.values(), strict=True)
        for file in filter(names_a_clip, files)
    ]
    unique = tuple(dict.fromkeys(first_mentions(folder, clips, problems)))
    names = labels_of(unique)
    if task == "tags" or (task is None and join_in(names)):
        tags = split_labels(names, surely_lists=True)
        give_tags(folder, ((clip, tags[clip.label]) for clip in unique), problems)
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
    place_of, readings = place_finder(), []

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
            by_table = from_manifest(table, None, {}, task, faults)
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
