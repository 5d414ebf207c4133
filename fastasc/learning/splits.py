"""Which clips train, and which are held out to validate a stage or to calibrate confidence."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field, replace

import numpy as np

from fastasc.backend.values import Indices
from fastasc.data.dataset import Clip, labels_of
from fastasc.data.folds import MOST_FOLDS, stratified_folds
from fastasc.data.groups import groups_of
from fastasc.learning.recipe import Gmm, Recipe, Stage

_MOST_CALIBRATION_FOLDS = 3
_CLIPS_TO_CALIBRATE = 300
_CLIPS_FOR_CURVES = 150


@dataclass(frozen=True, eq=False)
class Split:
    """Clips to train on and to test, as positions in one list of clips.

    The splits within it part ``train`` again. They keep groups whole, and every class trains.
    """

    train: Indices
    test: Indices = field(default_factory=lambda: np.empty(0, np.int64))
    validation: Split | None = None
    """For the stages that stop early."""
    calibration: tuple[Split, ...] = ()
    calibrates: bool = False
    """Whether it is one of another split's calibration folds."""
    watched: Indices | None = None
    """Test clips whose loss is noted after each epoch."""

    def with_held_out(
        self, recipe: Recipe, clips: Sequence[Clip], known: Set[int] = frozenset()
    ) -> Split:
        """This split, with the validation and calibration that a recipe needs and the clips allow.

        Clips with a ``known`` fingerprint, which a source model has heard, are never held out.
        """

        def validated(split: Split) -> Split:
            if any(stage.stops_early for stage in recipe.network_stages):
                return replace(split, validation=validation_split(clips, split.train, known))
            return split

        folds = calibration_folds(clips, self.train, known) if recipe.calibrate else []
        if known and recipe.calibrate and not folds and calibration_folds(clips, self.train):
            warnings.warn(
                "The source model was trained on these clips too, so none can be held out, and "
                "confidence is not calibrated. Train the source on other clips.",
                stacklevel=3,
            )
        if folds and not len(self.test):  # a model then has no other clips for a validation curve
            folds[0] = replace(folds[0], watched=folds[0].some_of_test)
        calibration = tuple(replace(validated(fold), calibrates=True) for fold in folds)
        return replace(validated(self), calibration=calibration)

    @property
    def some_of_test(self) -> Indices:
        """Enough of the test clips for a curve of their loss."""
        return self.test[:: -(-len(self.test) // _CLIPS_FOR_CURVES)]

    def for_stage(self, stage: Stage | Gmm) -> tuple[Indices, Indices | None]:
        """The clips that a stage learns from, and any that validate it."""
        if self.validation and isinstance(stage, Stage) and stage.stops_early:
            return self.validation.train, self.validation.test
        return self.train, None


def calibration_folds(
    clips: Sequence[Clip], train: Indices, known: Set[int] = frozenset()
) -> list[Split]:
    """Up to three folds of the clips at ``train``: enough to test 300 clips. There may be none."""
    folds: list[Split] = []
    for fold in _folds(clips, train, known, least_groups=2):
        folds.append(fold)
        tested = sum(len(each.test) for each in folds)
        if len(folds) == _MOST_CALIBRATION_FOLDS or tested >= _CLIPS_TO_CALIBRATE:
            break
    return folds


def validation_split(
    clips: Sequence[Clip], train: Indices, known: Set[int] = frozenset()
) -> Split | None:
    """Mun's 4:1 (Sec. 3) of the clips at ``train``, if most classes can spare a fifth."""

    def classes(positions: Indices) -> int:
        return len(labels_of(clips[position] for position in positions))

    split = next(_folds(clips, train, known, least_groups=MOST_FOLDS), None)
    return split if split and 2 * classes(split.test) > classes(train) else None


def _folds(
    clips: Sequence[Clip], train: Indices, known: Set[int], least_groups: int
) -> Iterator[Split]:
    """A class with too few groups cannot spare one, so its clips always train."""
    positions = {clips[position]: position for position in train.tolist()}
    groups = [
        group
        for group in groups_of([*positions])
        if not known or known.isdisjoint(clip.fingerprint for clip in group)
    ]
    counts = Counter(label for group in groups for label in labels_of(group))
    spare = tuple(
        clip
        for group in groups
        if all(counts[label] >= least_groups for label in labels_of(group))
        for clip in group
    )
    sizes = _sizes(positions)
    for fold in stratified_folds(spare) if spare else ():
        if fold.test and all(count < sizes[label] for label, count in _sizes(fold.test).items()):
            test = np.array([positions[clip] for clip in fold.test])
            yield Split(train[~np.isin(train, test)], test)


def _sizes(clips: Iterable[Clip]) -> Counter[str]:
    return Counter(label for clip in clips for label in clip.labels)
