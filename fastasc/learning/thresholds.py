"""Fits each class's smoothing and threshold to a detector's scores on held-out recordings."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import astuple, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from fastasc.backend.values import Array, Floats
from fastasc.learning.detection import Run, Runs
from fastasc.learning.event_metrics import unpaired
from fastasc.learning.head import Detector, Smoothing
from fastasc.learning.remix import Scene

_REACHES, _FLOORS, _GAPS = (0, 1, 2, 4, 8), (0.1, 0.2, 0.35, 0.5, 0.7), (0, 2, 8, 24, 72)
_THRESHOLDS = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_USUAL_THRESHOLD = 0.5
_AXES = (_REACHES, _FLOORS, _GAPS, _THRESHOLDS)
_SHAPE = (*map(len, _AXES),)
_SMOOTHINGS = [Smoothing(*each) for each in product(_REACHES, _FLOORS, _GAPS)]
_STEP_COST = 0.2
"""The events that a step along an axis must gain, for each root of the errors, which are noisy."""
_EVENTS_TO_DIFFER = 4
"""What a class must gain besides, to leave the settings of the others."""


class _Counts(NamedTuple):
    """Each by smoothing, threshold and class. The totals count the marked and the detected."""

    hits: Array
    events: Array
    shared_rows: Array
    rows: Array


def with_fitted_thresholds(
    head: Detector, scored: Iterable[tuple[Scene, Floats]], cell: int, collar: float
) -> Detector:
    """The head with the best mean of F1 by event and by row, given scenes and their rows' scores.

    A row has ``cell`` frames, and a hit starts within ``collar`` frames. All classes start from the
    usual settings and move together, but for one that clearly gains by its own.
    """
    classes = len(head.thresholds)
    counts = np.zeros((len(_Counts._fields), len(_SMOOTHINGS), len(_THRESHOLDS), classes))
    marked = np.zeros(classes)
    for scene, probabilities in scored:
        marked += _count(counts, scene, probabilities, cell, collar / cell)

    axes = zip(_AXES, (*astuple(Smoothing()), _USUAL_THRESHOLD), strict=True)
    usual = [axis.index(value) for axis, value in axes]
    common = _best(_Counts(*counts.sum(axis=-1)), marked.sum(), usual, 0)
    chosen = [
        _best(_Counts(*counts[..., label]), marked[label], common, _EVENTS_TO_DIFFER)
        for label in range(classes)
    ]
    return replace(
        head,
        smoothing=tuple(Smoothing(_REACHES[r], _FLOORS[f], _GAPS[g]) for r, f, g, _ in chosen),
        thresholds=tuple(_THRESHOLDS[place] for *_, place in chosen),
    )


def _best(counts: _Counts, marked: float, start: Sequence[int], cost: float) -> Sequence[int]:
    """The place on each axis that gains most over ``start``, if leaving it costs so many events."""
    f1 = counts.hits / counts.events.clip(1) + counts.shared_rows / counts.rows.clip(1)
    steps = np.abs(np.indices(_SHAPE).T - start).sum(axis=-1).T
    costs = cost * (steps > 0) + _STEP_COST * math.sqrt(marked * (1 - f1.max()) + 1) * steps
    return [*map(int, np.unravel_index((marked * f1.reshape(_SHAPE) - costs).argmax(), _SHAPE))]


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
