"""Opens a DCASE folder, a manifest, a folder that holds one, or a folder per class."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from fastasc.data.clip_names import facts_in_name
from fastasc.data.dataset import Clip, Dataset, Fold, numbered_folds
from fastasc.data.files import PathLike, as_path, clips_under, names_a_clip, visible_entries
from fastasc.data.fold_lists import listed_folds
from fastasc.data.labels import as_label, one_spelling
from fastasc.data.locating import locate, manifest_in
from fastasc.data.manifest import ColumnNames, read_manifest
from fastasc.data.table import as_heading
from fastasc.data.wording import counted, some_of
from fastasc.errors import InputError

_PARTS_OF_A_SPLIT = {"train", "training", "test", "testing", "val", "valid", "validation", "dev"}
_MOST_PROBLEMS_IN_AN_ERROR = 10


def open_dataset(
    path: PathLike,
    *,
    root: PathLike | None = None,
    path_column: str | None = None,
    label_column: str | None = None,
    fold_column: str | None = None,
    group_column: str | None = None,
) -> Dataset:
    """List the clips at ``path``, and check that they exist. No audio is decoded.

    A manifest's paths are relative to ``root``, which defaults to the manifest's folder. Its
    columns need naming only where their headings are not the usual ones.
    """
    names = ColumnNames(path_column, label_column, fold_column, group_column)
    dataset, problems = survey(path, root, names)
    if problems:
        raise _refusal(problems)
    return dataset


def as_dataset(data: PathLike | Dataset) -> Dataset:
    return data if isinstance(data, Dataset) else open_dataset(data)


def survey(path: PathLike, root: PathLike | None, names: ColumnNames) -> tuple[Dataset, list[str]]:
    """As much of the data set as makes sense, and what is wrong with the rest."""
    source = as_path(path, "a path, or a Dataset such as from Dataset.from_arrays")
    if not source.exists():
        raise InputError(f"{source} does not exist.")
    if names_a_clip(source.name) and not source.is_dir():
        raise InputError(f"{source} is one clip. Give a manifest, or a folder per class.")
    problems: list[str] = []
    manifest = manifest_in(source) if source.is_dir() else source
    if manifest is not None:
        dataset = _from_manifest(manifest, None if root is None else Path(root), names, problems)
    elif root is not None or names.chosen:
        raise InputError(f"--root and the column options need a manifest, and {source} holds none.")
    else:
        dataset = _from_class_folders(source, problems)
    if not dataset.clips:
        raise _refusal(problems)
    return dataset, problems


def _refusal(problems: list[str]) -> InputError:
    lines = problems[:_MOST_PROBLEMS_IN_AN_ERROR]
    if rest := len(problems) - len(lines):
        lines.append(f"That leaves {counted(rest, 'more problem')}.")
    return InputError("\n".join(lines))


def _from_class_folders(folder: Path, problems: list[str]) -> Dataset:
    entries = visible_entries(folder)
    clips = [
        _clip(path, as_label(entry.name), None, {})
        for entry in entries
        if entry.is_dir()
        for path in clips_under(Path(entry))
    ]
    if not clips:
        raise InputError(
            f"{folder} holds neither a manifest nor folders of audio. "
            "Put each class in a folder of its own, or list files and labels in meta.csv."
        )
    if (names := {clip.label.lower() for clip in clips}) <= _PARTS_OF_A_SPLIT:
        raise InputError(
            f"The folders in {folder} ({some_of(sorted(names))}) are parts of a split, "
            "not classes. Name one of them."
        )
    if loose := [entry.name for entry in entries if entry.is_file() and names_a_clip(entry.name)]:
        warnings.warn(f"Left out, as they are in no class folder: {some_of(loose)}.", stacklevel=4)
    return Dataset(folder, tuple(_by_place(folder, clips, problems).values()))


def _from_manifest(
    manifest: Path, root: Path | None, names: ColumnNames, problems: list[str]
) -> Dataset:
    entries = read_manifest(manifest, names, problems)
    paths = locate(manifest, entries, root, problems)
    listed = []
    for entry in entries:
        if entry.label is None:
            raise InputError(f"{manifest} lists files but no labels. Add a column headed 'label'.")
        if path := paths.get(entry.file):
            listed.append((entry, _clip(path, entry.label, entry.group, entry.columns)))
    clips = _by_place(manifest, [clip for _, clip in listed], problems)

    fold_at: dict[str, int | None] = {}
    for entry, clip in listed:
        if (other := fold_at.setdefault(clip.place, entry.fold)) != entry.fold:
            problems.append(
                f"{manifest}: {clip.path} is in folds {other} and {entry.fold}, "
                "so it would be in both training and test. Keep one of its rows."
            )
    folds = numbered_folds({clip: fold_at[place] for place, clip in clips.items()})
    if clips and not folds and manifest.stem.lower() == "meta":
        by_file: dict[str, Clip | None] = dict.fromkeys(entry.file for entry in entries)
        by_file |= {entry.file: clips[clip.place] for entry, clip in listed}
        folds = listed_folds(manifest.parent / "evaluation_setup", by_file, problems)
    folds = folds or _split_fold(manifest, [clip for _, clip in listed], clips, problems)
    return Dataset(manifest, tuple(clips.values()), folds)


def _split_fold(
    manifest: Path, rows: list[Clip], clips: Mapping[str, Clip], problems: list[str]
) -> tuple[Fold, ...]:
    """The one fold that a ``split`` column of train and test gives."""
    places: dict[str, set[str]] = {}
    for row in rows:
        for heading, cell in row.columns.items():
            if as_heading(heading) == "split":
                places.setdefault(cell.casefold(), set()).add(row.place)
    if places.keys() != {"train", "test"}:
        if len(places) > 1:
            warnings.warn(
                f"{manifest}: the split column is ignored, as it holds "
                f"{some_of(map(repr, sorted(places)))} and not just 'train' and 'test'.",
                stacklevel=5,
            )
        return ()
    if shared := sorted(clips[place].path for place in places["train"] & places["test"]):
        problems.append(f"{manifest}: keep these in train or in test, not both: {some_of(shared)}.")
    train, test = (
        tuple(clip for place, clip in clips.items() if place in places[part])
        for part in ("train", "test")
    )
    return (Fold(1, train, test),)


def _clip(path: Path, label: str, group: str | None, columns: Mapping[str, str]) -> Clip:
    """The file's name fills in what the manifest does not say."""
    facts = facts_in_name(path)
    recording = facts.pop("recording", None)
    headings = {*map(as_heading, columns)}
    facts = {name: fact for name, fact in facts.items() if name not in headings}
    return Clip(path, label, group or recording, {**columns, **facts})


def _by_place(source: Path, clips: list[Clip], problems: list[str]) -> dict[str, Clip]:
    """Each file once, under one label, in one spelling."""
    spellings = one_spelling((clip.label for clip in clips), source, problems)
    firsts: dict[str, Clip] = {}
    repeats = []
    for clip in clips:
        label = spellings[clip.label]
        if (first := firsts.get(clip.place)) is None:
            firsts[clip.place] = clip if label == clip.label else replace(clip, label=label)
        elif first.label == label:
            repeats.append(clip.path)
        else:
            problems.append(
                f"{clip.path} is labelled both {first.label!r} and {label!r}. "
                "A clip has one label: keep one, or cut the file into clips."
            )
    if repeats:
        warnings.warn(f"Listed more than once, and used once: {some_of(repeats)}.", stacklevel=5)
    return firsts
