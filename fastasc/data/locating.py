"""Finds a folder's manifest, and the files that a manifest names."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from fastasc.data.files import CLIP_SUFFIXES, clips_under, visible_entries
from fastasc.data.manifest import Entry
from fastasc.data.wording import some_of
from fastasc.errors import InputError

_TABLE_FOLDERS = ("meta", "metadata")
"""Where ESC-50 and UrbanSound8K keep their manifests, beside the folder of audio."""


def manifest_in(folder: Path) -> Path | None:
    """The one in the folder itself, or else in its folder of tables."""
    inner = [Path(entry) for entry in visible_entries(folder) if entry.is_dir()]
    for place in (folder, *filter(_holds_tables, inner)):
        files = [Path(entry) for entry in visible_entries(place) if entry.is_file()]
        manifests = [
            file for file in files if file.name.lower() in ("meta.txt", "meta.csv", "meta.tsv")
        ] or [
            file for file in files if file.suffix.lower() in (".csv", ".tsv") and _names_clips(file)
        ]
        if len(manifests) > 1:
            raise InputError(f"{place} holds several manifests. Name one: {some_of(manifests)}.")
        if manifests:
            return manifests[0]
    return None


def _holds_tables(folder: Path) -> bool:
    return folder.resolve().name.lower() in _TABLE_FOLDERS


def _names_clips(table: Path) -> bool:
    with table.open("rb") as file:
        # Without its zeros UTF-16 matches too, and is then refused rather than overlooked.
        start = file.read(2**14).replace(b"\0", b"").lower()
    return any(suffix.encode() in start for suffix in CLIP_SUFFIXES)


def locate(
    manifest: Path, entries: Sequence[Entry], root: Path | None, problems: list[str]
) -> dict[str, Path]:
    """The path of each entry's file that exists.

    The whole table is read one way, so a lost file is never replaced by a namesake elsewhere.
    """
    start = root or manifest.parent
    paths = _below(start, entries)
    if not paths and root is None and _holds_tables(start):
        start = start.parent if start.name.lower() in _TABLE_FOLDERS else start.resolve().parent
        paths = _below(start, entries)
    if not paths and start.is_dir() and not any("/" in entry.file for entry in entries):
        paths = _at_any_depth(start, entries)
    if missing := [entry for entry in entries if entry.file not in paths]:
        first, *rest = missing
        more = f" (and {len(rest)} more: lines {some_of(e.line for e in rest)})" if rest else ""
        problems.append(
            f"{manifest}, line {first.line}: {first.file} does not exist{more}.\n"
            f"Paths are read relative to {start.absolute()}; use --root to name another folder."
        )
    return paths


def _below(root: Path, entries: Sequence[Entry]) -> dict[str, Path]:
    paths = {}
    for entry in entries:
        # macOS and other systems spell accents differently, and tables travel between them.
        forms = (unicodedata.normalize(form, entry.file) for form in ("NFC", "NFD"))
        candidates = (root / name for name in dict.fromkeys((entry.file, *forms)))
        if path := next(filter(os.path.isfile, candidates), None):
            paths[entry.file] = path
    return paths


def _at_any_depth(root: Path, entries: Sequence[Entry]) -> dict[str, Path]:
    by_name = defaultdict(list)
    for path in clips_under(root):
        by_name[unicodedata.normalize("NFC", path.name)].append(path)
    paths = {}
    for entry in entries:
        match by_name[unicodedata.normalize("NFC", entry.file)]:
            case [path]:
                paths[entry.file] = path
            case [_, _, *_] as namesakes:
                raise InputError(
                    f"{entry.file} could be any of {some_of(namesakes)}. "
                    "List it with its folder, or use --root to name the folder of the audio."
                )
    return paths
