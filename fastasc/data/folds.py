"""Splits a data set into training and test parts."""

import warnings
from collections import Counter
from collections.abc import Sequence
from numbers import Real

from fastasc.data.dataset import Clip, Dataset, Fold, labels_of, numbered_folds
from fastasc.data.groups import HOW_TO_REGROUP, copies_among, groups_of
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
    if dataset.task != "label":  # a rare class among others costs only its own score
        if len(folds := stratified_folds(dataset.clips)) < 2:
            raise InputError(
                f"Cannot make folds: no class is in two recordings or groups. {HOW_TO_REGROUP}"
            )
        return folds
    if lonely := sorted(label for label, n in groups_by_label(dataset.clips).items() if n < 2):
        raise InputError(
            f"Cannot make folds: there is only one clip or group of {some_of(map(repr, lonely))}. "
            f"Each class needs two, one to train on and one to test. {HOW_TO_REGROUP}"
        )
    return stratified_folds(dataset.clips)


def clips_to_train(dataset: Dataset, fold: int | None) -> tuple[Clip, ...]:
    """The training part of that fold; or the rows that a split column marks so; or all clips."""
    if fold is not None:
        return fold_of(dataset, fold).train
    return _marked(dataset, dataset.split.train, "train") if dataset.split else dataset.clips


def clips_to_test(dataset: Dataset, fold: int | None) -> tuple[Clip, ...]:
    """The test part of that fold; or the rows that a split column marks so; or all clips."""
    if fold is not None:
        return fold_of(dataset, fold).test
    return _marked(dataset, dataset.split.test, "test") if dataset.split else dataset.clips


def _marked(dataset: Dataset, clips: tuple[Clip, ...], part: str) -> tuple[Clip, ...]:
    if not clips:
        raise InputError(
            f"{dataset.source}: the split column marks no labelled row as {part}. "
            "Mark some, or remove the column to use every row."
        )
    if dataset.split:
        _warn_of_shared_groups("The split", dataset.split)
    return clips


def fold_of(dataset: Dataset, number: int) -> Fold:
    """The fold of that number, once it is known that it can be scored."""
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
    unseen = sorted({*labels_of(fold.test)} - {*labels_of(fold.train)})
    if unseen and fold.train[0].task == "label":
        raise InputError(
            f"Fold {fold.number} tests {some_of(map(repr, unseen))} but has no such clip to "
            "train on. Each class needs clips in at least two folds."
        )
    _warn_of_shared_groups(f"Fold {fold.number}", fold)


def _warn_of_shared_groups(name: str, fold: Fold) -> None:
    groups = {clip.group for clip in fold.train} & {clip.group for clip in fold.test}
    if shared := sorted(filter(None, groups)):
        warnings.warn(
            f"{name} has {counted(len(shared), 'group')} in both training and test "
            f"({some_of(shared)}), which may flatter its score.",
            stacklevel=2,
        )


def groups_by_label(clips: Sequence[Clip]) -> Counter[str]:
    """How many groups each class has."""
    return _count_by_label(groups_of(clips))


def _count_by_label(groups: list[list[Clip]]) -> Counter[str]:
    return Counter(label for group in groups for label in labels_of(group))


def stratified_folds(clips: tuple[Clip, ...]) -> tuple[Fold, ...]:
    """Up to five folds that keep groups whole and share each class out evenly.

    Each group, largest first, joins the fold that has least of its classes. Nothing is
    random, so fold K is the same for ``train``, ``eval`` and ``crossval``.
    """
    groups = sorted(groups_of(clips), key=len, reverse=True)
    count = min(MOST_FOLDS, max(_count_by_label(groups).values(), default=1))
    strata = {clip: clip.labels or ("",) for clip in clips}
    sizes = Counter(label for labels in strata.values() for label in labels)
    shares = {label: [0.0] * count for label in sizes}
    totals = [0] * count
    home: dict[Clip, int] = {}
    for group in groups:
        columns = zip(*(shares[label] for clip in group for label in strata[clip]), strict=True)
        crowding = [round(sum(column) * 1e9) for column in columns]
        *_, fold = min(zip(crowding, totals, range(count), strict=True))
        totals[fold] += len(group)
        for clip in group:
            for label in strata[clip]:
                shares[label][fold] += 1 / sizes[label]
            home[clip] = fold + 1
    return numbered_folds({clip: home[clip] for clip in clips})
