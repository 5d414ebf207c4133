"""Makes a clip's confidence mean its chance of being right, from held-out training clips.

Mixup, dropout and the average over a clip all flatten the probabilities. They are raised to one
power, the sharpness, and normalised again: temperature scaling, which never changes a label.
"""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.values import Array
from fastasc.data.folds import groups_by_label, stratified_folds
from fastasc.learning.examples import Examples

LEAST_SHARPNESS, MOST_SHARPNESS = 1 / 8, 8
_MOST_RUNS = 3
_ENOUGH_CLIPS = 300
_LEAST_PROBABILITY = 1e-30


def sharpened(probabilities: Array, sharpness: float) -> Array:
    """Along the last axis, wherever the array lives."""
    powers = probabilities**sharpness
    return powers / powers.sum(axis=-1, keepdims=True)


def held_out_splits(examples: Examples) -> list[tuple[Examples, Examples]]:
    """Parts to train and to score on, which share no group. There may be none.

    A class with one group cannot be spared, so its clips always train.
    """
    groups = groups_by_label(examples.clips)
    needed = {clip.group or clip for clip in examples.clips if groups[clip.label] < 2}
    spare = tuple(clip for clip in examples.clips if (clip.group or clip) not in needed)
    sizes, held = Counter(clip.label for clip in examples.clips), 0
    splits: list[tuple[Examples, Examples]] = []
    for fold in stratified_folds(spare) if spare else ():
        if len(splits) == _MOST_RUNS or held >= _ENOUGH_CLIPS:
            break
        taken = Counter(clip.label for clip in fold.test)
        if taken and all(count < sizes[label] for label, count in taken.items()):
            test = set(fold.test)
            train = [clip for clip in examples.clips if clip not in test]
            splits.append((examples.take(train), examples.take(fold.test)))
            held += len(test)
    return splits


def fit_sharpness(probabilities: NDArray[np.floating], truth: NDArray[np.integer]) -> float:
    """The power with the least log-loss.

    As in Platt's scaling, each label is trusted only as far as so many clips can show, so a few
    that are all right do not make the model certain.
    """
    clips, classes = probabilities.shape
    logs = np.log(probabilities.astype(np.float64).clip(_LEAST_PROBABILITY))
    logs -= logs.max(axis=1, keepdims=True)
    right = logs[np.arange(clips), truth]
    wrong = (logs.sum(axis=1) - right) / (classes - 1)
    target = np.mean(right + (wrong - right) / (clips + 2))

    def log_loss(power: float) -> float:
        return float(np.log(np.exp(power * logs).sum(axis=1)).mean() - power * target)

    return float(min(np.geomspace(LEAST_SHARPNESS, MOST_SHARPNESS, 241), key=log_loss))
