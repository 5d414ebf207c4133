"""Finds where a recording's label changes, as its steps arrive: Viterbi's algorithm, online."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

SMOOTH_SECONDS = 4.0
"""As long as a default texture: windows that straddle a change often get a third label."""

type Probabilities = NDArray[np.float64]


class Span(NamedTuple):
    stop: int
    probabilities: Probabilities
    """The mean over the span."""


class _Cut(NamedTuple):
    position: int
    sums: Probabilities
    """Of all the frames before it."""


class Smoother:
    """Each frame earns its label's probability, and each change of label has a cost.

    One more label, the unknown, always earns ``unknown_below``. On the path that earns most,
    neighbours differ and each span has the label with the best mean, or else relabelling it would
    earn more. So a path is no more than its cuts, and a cut that all paths share is final.
    """

    def __init__(self, classes: int, *, shortest: float, unknown_below: float) -> None:
        # What a certain label earns over the unknown in ``shortest`` frames pays for two changes.
        self._cost = shortest * (1 - unknown_below) / 2
        self._sums = self._settled = np.zeros(classes)
        self._gains = np.full(classes + 1, float(unknown_below))
        self._earned = np.zeros(classes + 1)
        self._paths: list[tuple[_Cut, ...]] = [()] * (classes + 1)
        """For each label, the best path that ends with it."""

    def add(self, position: int, frames: int, probabilities: Probabilities) -> Iterator[Span]:
        """Take the step that starts there, and give the spans that it settles."""
        best = self._earned.argmax()
        after_change = self._earned[best] - self._cost
        changed = (*self._paths[best], _Cut(position, self._sums))
        for label in (self._earned < after_change).nonzero()[0].tolist():
            self._paths[label] = changed
        self._gains[:-1] = probabilities
        self._earned = np.maximum(self._earned, after_change) + frames * self._gains
        self._sums = self._sums + frames * probabilities
        while all(path and path[0] is changed[0] for path in self._paths):
            yield self._settle(changed[0])
            changed, self._paths = changed[1:], [path[1:] for path in self._paths]

    def finish(self, stop: int) -> Iterator[Span]:
        """Settle on the best path so far. Later steps start afresh."""
        if (self._sums != self._settled).any():
            cuts = (*self._paths[self._earned.argmax()], _Cut(stop, self._sums))
            yield from map(self._settle, cuts)
        self._earned[:], self._paths = 0, [()] * len(self._paths)

    def _settle(self, cut: _Cut) -> Span:
        sums, self._settled = cut.sums - self._settled, cut.sums
        return Span(cut.position, sums / sums.sum())
