"""Opens a DCASE folder, a manifest, a folder that holds one, or a folder per class."""

import os
import re
import unicodedata
import warnings
from pathlib import Path

from fastasc.data.dataset import Clip, Dataset, Fold
from fastasc.data.files import CLIP_SUFFIXES, PathLike, clips_under, names_a_clip, visible_entries
from fastasc.data.labels import as_label
from fastasc.data.manifest import Entry, read_manifest
from fastasc.data.wording import counted, some_of
from fastasc.errors import InputError

_RECORDING_IN_NAME = (
    r"([a-z]+\d+)_\d+_\d+",  # TUT: a001_30_60
    r"[a-z_]+-([a-z]+-\d+)-\d+(?:-\d+)?-[a-z]\d*",  # TAU: bus-lyon-1001-40001-a
    r"\d-(\d+)-[A-Z](?:-\d+)?",  # ESC: 1-19898-A
    r"(\d+)-\d-\d+-\d+",  # UrbanSound8K: 100263-2-0-117
)
_PARTS_OF_A_SPLIT = {"train", "training", "test", "testing", "val", "valid", "validation", "dev"}


def open_dataset(
    path: PathLike, *, root: PathLike | None = None, label_column: str | None = None
) -> Dataset:
    """List the clips at ``path``, and check that they exist. No audio is read.

    A manifest's paths are relative to ``root``, which defaults to the manifest's folder.
    """
    source = Path(path)
    if not source.exists():
        raise InputError(f"{source} does not exist.")
    if names_a_clip(source.name) and not source.is_dir():
        raise InputError(f"{source} is one clip. Give a manifest, or a folder per class.")
    manifest = _manifest_in(source) if source.is_dir() else source
    if manifest is not None:
        return _from_manifest(manifest, Path(root or manifest.parent), label_column)
    if root is not None or label_column is not None:
        raise InputError(f"--root and --label-column need a manifest, and {source} holds none.")
    return _from_class_folders(source)


def _manifest_in(folder: Path) -> Path | None:
    files = [Path(entry) for entry in visible_entries(folder) if entry.is_file()]
    tables = [file for file in files if file.suffix.lower() in (".csv", ".tsv")]
    manifests = [
        file for file in files if file.name.lower() in ("meta.txt", "meta.csv", "meta.tsv")
    ] or [table for table in tables if _mentions_clips(table)]
    if len(manifests) > 1:
        raise InputError(f"{folder} holds several manifests. Name one: {some_of(manifests)}.")
    return manifests[0] if manifests else None


def _mentions_clips(table: Path) -> bool:
    with table.open("rb") as file:
        # Without its zeros UTF-16 matches too, and is then refused rather than overlooked.
        start = file.read(2**14).replace(b"\0", b"").lower()
    return any(suffix.encode() in start for suffix in CLIP_SUFFIXES)


def _from_class_folders(folder: Path) -> Dataset:
    entries = visible_entries(folder)
    clips = [
        Clip(path, as_label(entry.name), _recording_of(path))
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
        warnings.warn(f"Left out, as they are in no class folder: {some_of(loose)}.", stacklevel=3)
    return Dataset(folder, _distinct(clips))


def _from_manifest(manifest: Path, root: Path, label_column: str | None) -> Dataset:
    entries = read_manifest(manifest, label_column)
    paths = _locate(manifest, entries, root)
    listed: dict[Clip, int | None] = {}
    for entry, path in zip(entries, paths, strict=True):
        if entry.label is None:
            raise InputError(f"{manifest} lists files but no labels. Add a column headed 'label'.")
        listed[Clip(path, entry.label, entry.group or _recording_of(path))] = entry.fold

    fold_at: dict[str, int | None] = {}
    for clip, fold in listed.items():
        if (other := fold_at.setdefault(clip.place, fold)) != fold:
            raise InputError(
                f"{manifest}: {clip.path} is in folds {other} and {fold}, "
                "so it would be in both training and test. Keep one of its rows."
            )
    clips = _distinct(list(listed))
    folds = tuple(
        Fold(
            number,
            train=tuple(clip for clip in clips if listed[clip] != number),
            test=tuple(clip for clip in clips if listed[clip] == number),
        )
        for number in sorted({fold for fold in listed.values() if fold is not None})
    )
    if not folds and manifest.stem.lower() == "meta":
        by_file = {entry.file: clip.place for entry, clip in zip(entries, listed, strict=True)}
        kept = {clip.place: clip for clip in clips}
        setup = manifest.parent / "evaluation_setup"
        folds = _dcase_folds(setup, {file: kept[place] for file, place in by_file.items()})
    return Dataset(manifest, clips, folds)


def _locate(manifest: Path, entries: list[Entry], root: Path) -> list[Path]:
    paths, missing = [], []
    for entry in entries:
        # macOS and other systems spell accents differently, and tables travel between them.
        forms = (unicodedata.normalize(form, entry.file) for form in ("NFC", "NFD"))
        candidates = (root / name for name in (entry.file, *forms))
        if path := next(filter(os.path.isfile, candidates), None):
            paths.append(path)
        else:
            missing.append(entry)
    if missing:
        first, *rest = missing
        more = f" (and {len(rest)} more: lines {some_of(e.line for e in rest)})" if rest else ""
        raise InputError(
            f"{manifest}, line {first.line}: {first.file} does not exist{more}.\n"
            f"Paths are read relative to {root.absolute()}; use --root to name another folder."
        )
    return paths


def _dcase_folds(setup: Path, clips: dict[str, Clip]) -> tuple[Fold, ...]:
    lists: dict[int, dict[str, Path]] = {}
    for path in sorted(setup.glob("fold*")):
        if match := re.fullmatch(r"fold(\d+)_(train|evaluate|test)\.(?:txt|csv|tsv)", path.name):
            lists.setdefault(int(match[1]), {})[match[2]] = path
    folds = []
    for number, parts in sorted(lists.items()):
        train, test = parts.get("train"), parts.get("evaluate", parts.get("test"))
        if train is None or test is None:
            raise InputError(f"{setup}: fold {number} needs a train list and an evaluate list.")
        fold = Fold(number, _listed_clips(train, clips), _listed_clips(test, clips))
        if shared := sorted(clip.path for clip in {*fold.train} & {*fold.test}):
            raise InputError(
                f"{train} and {test} share {counted(len(shared), 'file')}, so the test would "
                f"not be fair. Remove from one list: {some_of(shared)}."
            )
        folds.append(fold)
    return tuple(folds)


def _listed_clips(path: Path, clips: dict[str, Clip]) -> tuple[Clip, ...]:
    entries = read_manifest(path)
    for entry in entries:
        where = f"{path}, line {entry.line}: {entry.file}"
        if entry.file not in clips:
            raise InputError(f"{where} is not in the data set's manifest.")
        if entry.label not in (None, label := clips[entry.file].label):
            raise InputError(f"{where} is {entry.label!r} here but {label!r} in the manifest.")
    return tuple(dict.fromkeys(clips[entry.file] for entry in entries))


def _distinct(clips: list[Clip]) -> tuple[Clip, ...]:
    firsts: dict[str, Clip] = {}
    for clip in clips:
        if (first := firsts.setdefault(clip.place, clip)).label != clip.label:
            raise InputError(
                f"{clip.path} is labelled both {first.label!r} and {clip.label!r}. "
                "A clip has one label: keep one, or cut the file into clips."
            )
    if repeats := [clip.path for clip in clips if firsts[clip.place] is not clip]:
        warnings.warn(f"Listed more than once, and used once: {some_of(repeats)}.", stacklevel=4)
    return tuple(firsts.values())


def _recording_of(path: Path) -> str | None:
    """The public corpora name each clip after the recording that it was cut from."""
    match = re.fullmatch("|".join(_RECORDING_IN_NAME), path.stem)
    return "".join(match.groups("")) if match else None
