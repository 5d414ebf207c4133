"""Whether one model's F1 differs from another's on the same clips by more than chance.

The difference is taken again on many random halves of the groups, as in Hartigan's (1969) random
subsampling. With one label a clip, F1 over all classes is the accuracy, and this is the permutation
test that swaps the two models' answers group by group, with the interval that inverts it. If each
clip is also its own group, that is McNemar's exact test.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

SIGNIFICANCE = 0.05
FEWEST_GROUPS = 6
"""With fewer, even a gain in each of them comes by chance more than once in 20 times."""
_HALVES = 19_999
_KINDS_AT_ONCE = 256


@dataclass(frozen=True)
class Difference:
    """The scores of two models, ``a`` and ``b``, from 0 to 1, and how sure their difference is."""

    a: float
    b: float
    difference: float
    """``b - a``."""
    interval: tuple[float, float]
    """The 95 % confidence interval of the difference."""
    p_value: float
    """The chance of so large a difference, either way, between models that are equally good."""

    @property
    def significant(self) -> bool:
        """Whether the difference is more than chance, at the level of 5 %."""
        return self.p_value <= SIGNIFICANCE


def paired_test(counts: NDArray[np.integer]) -> Difference:
    """Compare two models by their counts, as groups × 2 models × (marked, detected, hits).

    The random halves are seeded, so equal counts give an equal result.
    """
    # Groups with equal counts are drawn together, so a million clips cost no more than a hundred.
    kinds, copies = np.unique(counts.reshape(len(counts), -1), axis=0, return_counts=True)
    rng, halves = np.random.default_rng(0), np.zeros((_HALVES, kinds.shape[1]))
    for start in range(0, len(kinds), _KINDS_AT_ONCE):
        some = slice(start, start + _KINDS_AT_ONCE)
        drawn = rng.binomial(copies[some], 0.5, (_HALVES, len(copies[some])))
        halves += drawn @ kinds[some].astype(np.float64)

    differences = np.diff(_f1(halves.reshape(_HALVES, 2, -1)))[:, 0]
    is_empty = ~halves.any(axis=1)  # such a half says nothing, so it counts against both ends
    lows, highs = (np.sort(np.where(is_empty, end, differences)) for end in (-1, 1))
    tail = round((_HALVES + 1) * SIGNIFICANCE / 2)
    against = min(np.sum(lows <= 0), np.sum(highs >= 0))
    a, b = _f1(counts.sum(axis=0)).tolist()
    p_value = min(2 * (int(against) + 1) / (_HALVES + 1), 1.0)
    return Difference(a, b, b - a, (float(lows[tail - 1]), float(highs[-tail])), p_value)


def holm(p_values: Sequence[float]) -> list[float]:
    """The p-values of many tests, raised so that a false finding in any is as rare as in one."""
    order = np.argsort(p_values)
    raised = np.empty(len(order))
    raised[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return [*raised.clip(max=1).tolist()]


def _f1(counts: NDArray[np.number]) -> NDArray[np.float64]:
    marked, detected, hits = np.moveaxis(counts.astype(np.float64), -1, 0)
    f1: NDArray[np.float64] = 2 * hits / np.maximum(marked + detected, 1)
    return f1
