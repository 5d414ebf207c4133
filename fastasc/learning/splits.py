"""Holds training clips out, to calibrate confidence or to validate a stage."""

from collections import Counter
from collections.abc import Iterator, Set
from typing import NamedTuple

from fastasc.data.dataset import labels_of
from fastasc.data.folds import MOST_FOLDS, groups_of, stratified_folds
from fastasc.learning.examples import Examples

_MOST_RUNS = 3
_ENOUGH_CLIPS = 300


class Split(NamedTuple):
    """Its parts share no group, and every class is in the first."""

    train: Examples
    held_out: Examples


def calibration_splits(examples: Examples, known: Set[int] = frozenset()) -> list[Split]:
    """There may be none. Clips with a ``known`` fingerprint are never held out."""
    splits, held = [], 0
    for split in _splits(examples, known, least_groups=2):
        splits.append(split)
        held += len(split.held_out.clips)
        if len(splits) == _MOST_RUNS or held >= _ENOUGH_CLIPS:
            break
    return splits


def validation_split(examples: Examples, known: Set[int] = frozenset()) -> Split | None:
    """Mun's 4:1 (Sec. 3), if most classes can spare a fifth of their groups."""
    split = next(_splits(examples, known, least_groups=MOST_FOLDS), None)
    if split and 2 * len({*split.held_out.labels}) > len({*examples.labels}):
        return split
    return None


def _splits(examples: Examples, known: Set[int], least_groups: int) -> Iterator[Split]:
    """A class with too few groups cannot spare one, so its clips always train."""
    groups = [
        group
        for group in groups_of(examples.clips)
        if not known or known.isdisjoint(clip.fingerprint for clip in group)
    ]
    counts = Counter(label for group in groups for label in labels_of(group))
    spare = tuple(
        clip
        for group in groups
        if all(counts[label] >= least_groups for label in labels_of(group))
        for clip in group
    )
    sizes = Counter(examples.labels)
    for fold in stratified_folds(spare) if spare else ():
        taken = Counter(clip.label for clip in fold.test)
        if taken and all(count < sizes[label] for label, count in taken.items()):
            test = set(fold.test)
            train = [clip for clip in examples.clips if clip not in test]
            yield Split(examples.take(train), examples.take(fold.test))
