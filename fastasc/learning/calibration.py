"""Makes a clip's confidence mean its chance of being right, from held-out training clips.

Mixup, dropout and the average over a clip all flatten the probabilities. They are raised to one
power, the sharpness, and normalised again: temperature scaling, which never changes a label.
"""

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.values import Array

LEAST_SHARPNESS, MOST_SHARPNESS = 1 / 8, 8
LEAST_PROBABILITY = 1e-30


def sharpened(probabilities: Array, sharpness: float) -> Array:
    """Along the last axis, wherever the array lives."""
    powers = probabilities**sharpness
    return powers / powers.sum(axis=-1, keepdims=True)


def fit_sharpness(probabilities: NDArray[np.floating], truth: NDArray[np.integer]) -> float:
    """The power with the least log-loss.

    As in Platt's scaling, each label is trusted only as far as so many clips can show, so a few
    that are all right do not make the model certain.
    """
    clips, classes = probabilities.shape
    logs = np.log(probabilities.astype(np.float64).clip(LEAST_PROBABILITY))
    logs -= logs.max(axis=1, keepdims=True)
    right = logs[np.arange(clips), truth]
    wrong = (logs.sum(axis=1) - right) / (classes - 1)
    target = np.mean(right + (wrong - right) / (clips + 2))

    def log_loss(power: float) -> float:
        return float(np.log(np.exp(power * logs).sum(axis=1)).mean() - power * target)

    return float(min(np.geomspace(LEAST_SHARPNESS, MOST_SHARPNESS, 241), key=log_loss))
