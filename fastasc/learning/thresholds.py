"""Fits each class's smoothing and threshold to a detector's scores on held-out recordings."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import astuple, replace
from itertools import pairwise, product
from statistics import median
from typing import NamedTuple

import numpy as np

from fastasc.backend.values import Array, Floats, Indices
from fastasc.learning.detection import Run, Runs
from fastasc.learning.event_metrics import unpaired
from fastasc.learning.head import Detector, Smoothing
from fastasc.learning.remix import Scene

_REACHES, _FLOORS, _GAPS = (0, 1, 2, 4, 8), (0.1, 0.2, 0.35, 0.5, 0.7), (0, 2, 8, 24, 72)
_THRESHOLDS = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_AXES = (_REACHES, _FLOORS, _GAPS, _THRESHOLDS)
_SHAPE = (*map(len, _AXES),)
_SMOOTHINGS = [Smoothing(*each) for each in product(_REACHES, _FLOORS, _GAPS)]
_STEP_COST = 0.2
"""The events that a step along an axis must gain, for each root of the errors, which are noisy."""
_EVENTS_TO_MOVE, _EVENTS_TO_DIFFER = 1, 4
"""What all classes must gain besides to move at all, and one class to leave the others."""
_FIRST_REACH = 2
"""At most, since more would move an event's edges outwards."""
_SHORT_PAUSE = 4
"""In so few rows between two events, a probability has no time to fall far."""


class _Counts(NamedTuple):
    """Each for a grid of settings. The totals count the marked and the detected."""

    hits: Array
    events: Array
    shared_rows: Array
    rows: Array


def with_first_smoothing(head: Detector, scenes: Sequence[Scene], cell: int) -> Detector:
    """The head with the smoothing that each class's lengths and pauses suggest.

    A gap in an event is bridged up to half its length, but well short of the usual pauses.
    """
    lengths: list[list[float]] = [[] for _ in head.smoothing]
    pauses: list[list[float]] = [[] for _ in head.smoothing]
    for scene in scenes:
        for span in scene.spans:
            lengths[span.label].append((span.stop - span.start) / cell)
        for first, second in pairwise(sorted(scene.spans, key=lambda span: span.label)):
            if first.label == second.label and first.stop <= second.start:
                pauses[first.label].append((second.start - first.stop) / cell)

    def smoothing(lengths: list[float], pauses: list[float]) -> Smoothing:
        length, pause = median(lengths or [0]), np.quantile(pauses, 0.2) if pauses else math.inf
        return Smoothing(
            reach=int(min(_FIRST_REACH, length / 4, pause / 6)),
            floor=0.2 if pause > _SHORT_PAUSE else 0.5,
            gap=max(each for each in _GAPS if each <= min(length / 2, pause / 3)),
        )

    return replace(head, smoothing=tuple(map(smoothing, lengths, pauses)))


def with_fitted_thresholds(
    head: Detector, scored: Iterable[tuple[Scene, Floats]], cell: int, collar: float
) -> Detector:
    """The head with the best mean of F1 by event and by row, given scenes and their rows' scores.

    A row has ``cell`` frames, and a hit starts within ``collar`` frames. The classes start from
    the head's settings and move together, but for one that clearly gains by moving alone.
    """
    classes = len(head.thresholds)
    counts = np.zeros((len(_Counts._fields), len(_SMOOTHINGS), len(_THRESHOLDS), classes))
    marked = np.zeros(classes)
    for scene, probabilities in scored:
        marked += _count(counts, scene, probabilities, cell, collar / cell)

    # Each class's counts are moved so that its first settings lie in the middle of a wider grid.
    middle = np.subtract(_SHAPE, 1)
    grids = counts.reshape(-1, *_SHAPE, classes)
    firsts = [*map(_place_of, head.smoothing, head.thresholds)]
    moved = np.zeros((len(counts), *(2 * middle + 1)))
    for label, first in enumerate(firsts):
        moved += grids[..., label][np.ix_(range(len(counts)), *map(_around, first, _SHAPE))]
    common = _best(_Counts(*moved), marked.sum(), middle, _EVENTS_TO_MOVE) - middle
    chosen = [
        _best(
            _Counts(*grids[..., label]),
            marked[label],
            (first + common).clip(0, middle),
            _EVENTS_TO_DIFFER,
        )
        for label, first in enumerate(firsts)
    ]
    return replace(
        head,
        smoothing=tuple(Smoothing(_REACHES[r], _FLOORS[f], _GAPS[g]) for r, f, g, _ in chosen),
        thresholds=tuple(_THRESHOLDS[place] for *_, place in chosen),
    )


def _place_of(smoothing: Smoothing, threshold: float) -> Indices:
    values = zip(_AXES, (*astuple(smoothing), threshold), strict=True)
    return np.array([axis.index(value) for axis, value in values])


def _around(place: int, size: int) -> Indices:
    return (place + np.arange(1 - size, size)).clip(0, size - 1)


def _best(counts: _Counts, marked: float, start: Indices, cost: float) -> Indices:
    """The place on each axis that gains most over ``start``, if leaving it costs so many events."""
    f1 = counts.hits / counts.events.clip(1) + counts.shared_rows / counts.rows.clip(1)
    steps = np.abs(np.indices(f1.shape).T - start).sum(axis=-1).T
    costs = cost * (steps > 0) + _STEP_COST * math.sqrt(marked * (1 - f1.max()) + 1) * steps
    return np.array(np.unravel_index((marked * f1 - costs).argmax(), f1.shape))


def _count(
    counts: Array, scene: Scene, probabilities: Floats, cell: int, collar: float
) -> list[int]:
    """Add a scene's counts, and return how many events it has of each class."""
    classes = probabilities.shape[1]
    covered = np.pad(scene.activity(cell, classes).cumsum(axis=0, dtype=float), ((1, 0), (0, 0)))
    starts: list[list[float]] = [[] for _ in range(classes)]
    for span in scene.spans:
        starts[span.label].append(span.start / cell)
    totals = _Counts(*counts)
    totals.events[:] += [*map(len, starts)]
    totals.rows[:] += covered[-1]

    def found(label: int, runs: Sequence[Run]) -> _Counts:
        _, false = unpaired(starts[label], (run.start for run in runs), collar=collar)
        shared = sum(covered[run.stop, label] - covered[run.start, label] for run in runs)
        rows = sum(run.stop - run.start for run in runs)
        return _Counts(len(runs) - len(false), len(runs), shared, rows)

    for at, smoothing in enumerate(_SMOOTHINGS):
        runs = Runs([smoothing] * classes).add(probabilities, last=True)
        for label in {run.label for run in runs if run.peak >= _THRESHOLDS[0]}:
            kept, own = [run for run in runs if run.label == label], None
            for place, threshold in enumerate(_THRESHOLDS):
                if not own or any(run.peak < threshold for run in kept):
                    kept = [run for run in kept if run.peak >= threshold]
                    own = found(label, kept)
                counts[:, at, place, label] += own
    return [*map(len, starts)]
