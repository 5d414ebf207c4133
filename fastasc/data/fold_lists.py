"""Reads the lists in which DCASE data sets give their folds."""

import re
from collections.abc import Mapping
from pathlib import Path

from fastasc.data.dataset import Clip, Fold
from fastasc.data.labels import spelling_key
from fastasc.data.manifest import ColumnNames, read_manifest
from fastasc.data.wording import counted, some_of

_LIST_NAME = re.compile(r"fold(\d+)_(train|evaluate|test)\.(?:txt|csv|tsv)")


def listed_folds(
    setup: Path, clips: Mapping[str, Clip | None], problems: list[str]
) -> tuple[Fold, ...]:
    """``clips`` has each file as the manifest names it, with None for those that are lost."""
    lists: dict[int, dict[str, Path]] = {}
    for path in sorted(setup.glob("fold*")):
        if match := _LIST_NAME.fullmatch(path.name):
            lists.setdefault(int(match[1]), {})[match[2]] = path
    folds = []
    for number, parts in sorted(lists.items()):
        train, test = parts.get("train"), parts.get("evaluate", parts.get("test"))
        if train is None or test is None:
            problems.append(f"{setup}: fold {number} needs a train list and an evaluate list.")
            continue
        fold = Fold(number, _listed(train, clips, problems), _listed(test, clips, problems))
        if shared := sorted(clip.path for clip in {*fold.train} & {*fold.test}):
            problems.append(
                f"{train} and {test} share {counted(len(shared), 'file')}, so the test would "
                f"not be fair. Remove from one list: {some_of(shared)}."
            )
        folds.append(fold)
    return tuple(folds)


def _listed(path: Path, clips: Mapping[str, Clip | None], problems: list[str]) -> tuple[Clip, ...]:
    listed = []
    for entry in read_manifest(path, ColumnNames(), problems):
        where = f"{path}, line {entry.line}: {entry.file}"
        if entry.file not in clips:
            problems.append(f"{where} is not in the data set's manifest.")
        elif clip := clips[entry.file]:
            listed.append(clip)
            if entry.label and spelling_key(entry.label) != spelling_key(clip.label):
                problems.append(
                    f"{where} is {entry.label!r} here but {clip.label!r} in the manifest."
                )
    return tuple(dict.fromkeys(listed))
