"""Splits a data set into training and test parts."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from numbers import Real

import numpy as np

from fastasc.data.copies import copies_among, twins_among
from fastasc.data.dataset import Clip, Dataset, Fold, labels_of, numbered_folds
from fastasc.data.wording import counted, some_of
from fastasc.errors import InputError

MOST_FOLDS = 5


def folds_of(dataset: Dataset) -> tuple[Fold, ...]:
    """The folds that came with the data, or else stratified ones that keep groups together."""
    if dataset.given_folds:
        return dataset.given_folds
    if copies := sorted(clip.path for alike in copies_among(dataset.clips) for clip in alike):
        warnings.warn(
            f"These clips have a copy, and share a fold with it: {some_of(copies)}.", stacklevel=2
        )
    if lonely := sorted(label for label, n in groups_by_label(dataset.clips).items() if n < 2):
        raise InputError(
            f"Cannot make folds: there is only one clip or group of {some_of(map(repr, lonely))}. "
            "Each class needs two, one to train on and one to test."
        )
    return stratified_folds(dataset.clips)


def fold_of(dataset: Dataset, number: int) -> Fold:
    folds = {fold.number: fold for fold in folds_of(dataset)}
    if not isinstance(number, Real) or number not in folds:
        raise InputError(f"{dataset.source} has no fold {number!r}, only {some_of(folds)}.")
    check_fold(folds[number])
    return folds[number]


def check_fold(fold: Fold) -> None:
    """Refuse a fold that cannot be scored, and warn of one whose score would flatter."""
    if not fold.train or not fold.test:
        part = "test" if fold.train else "train"
        raise InputError(f"Fold {fold.number} has no clips to {part} on.")
    if unseen := sorted({*labels_of(fold.test)} - {*labels_of(fold.train)}):
        raise InputError(
            f"Fold {fold.number} tests {some_of(map(repr, unseen))} but has no such clip to "
            "train on. Each class needs clips in at least two folds."
        )
    groups = {clip.group for clip in fold.train} & {clip.group for clip in fold.test}
    if shared := sorted(filter(None, groups)):
        warnings.warn(
            f"Fold {fold.number} has {counted(len(shared), 'group')} in both training and test "
            f"({some_of(shared)}), which may flatter its score.",
            stacklevel=2,
        )
    train, twins = {*fold.train}, twins_among((*fold.train, *fold.test))
    if parted := [alike[0].path for alike in twins if len({c in train for c in alike}) > 1]:
        warnings.warn(
            f"Fold {fold.number} trains on one format of a clip and tests another, which "
            f"flatters its score: {some_of(parted)}.",
            stacklevel=2,
        )


def groups_of(clips: Sequence[Clip]) -> list[list[Clip]]:
    """The clips that must stay together: those of one group, and those joined by a copy or twin."""
    joined: dict[str | Clip, str | Clip] = {}

    def head(clip: Clip) -> str | Clip:
        group = clip.group or clip
        while group in joined:
            group = joined[group]
        return group

    for first, *others in (*copies_among(clips), *twins_among(clips)):
        for other in others:
            if head(other) != head(first):
                joined[head(other)] = head(first)
    groups = defaultdict(list)
    for clip in sorted(clips, key=lambda clip: clip.rank):
        groups[head(clip)].append(clip)
    return list(groups.values())


def groups_by_label(clips: Sequence[Clip]) -> Counter[str]:
    return _count_by_label(groups_of(clips))


def _count_by_label(groups: list[list[Clip]]) -> Counter[str]:
    return Counter(label for group in groups for label in labels_of(group))


def stratified_folds(clips: tuple[Clip, ...]) -> tuple[Fold, ...]:
    """Each group, largest first, joins the fold that has least of its classes.

    Nothing is random, so fold K is the same for ``train``, ``eval`` and ``crossval``.
    """
    groups = sorted(groups_of(clips), key=len, reverse=True)
    count = min(MOST_FOLDS, max(_count_by_label(groups).values()))
    sizes = Counter(clip.label for clip in clips)
    shares = {label: np.zeros(count) for label in sizes}
    totals = np.zeros(count)
    home: dict[Clip, int] = {}
    for group in groups:
        crowding = np.sum([shares[clip.label] for clip in group], axis=0)
        fold = int(np.lexsort((totals, crowding.round(9)))[0])
        totals[fold] += len(group)
        for clip in group:
            shares[clip.label][fold] += 1 / sizes[clip.label]
            home[clip] = fold
    return numbered_folds({clip: home[clip] + 1 for clip in clips})
