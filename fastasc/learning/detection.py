"""From a recording's frames to its events, as they arrive: thresholded runs of row scores.

Files and live sound differ only in the size of their blocks, which changes no result.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fastasc.backend.protocol import Backend
from fastasc.backend.values import Floats, Indices
from fastasc.data.events import Event
from fastasc.errors import InputError
from fastasc.frontend.blocks import Batch, Halo
from fastasc.learning.head import Detector, Smoothing
from fastasc.learning.predictor import NetworkPredictor
from fastasc.learning.relabel import Relabeller

if TYPE_CHECKING:
    from fastasc.frontend.source import Source
    from fastasc.learning.model import Model

_ONE = 2**16
"""Probabilities are summed as whole numbers, which no cut between blocks can round otherwise."""
_OVERLAPPING = 0.5
"""The mean probability with which an event stands even where another class is likelier."""


@dataclass(slots=True)
class Run:
    """Rows of one class in which its smoothed probability stays above the floor."""

    label: int
    start: int
    stop: int
    peak: float
    before: Indices
    """Each class's sum of probabilities before its start."""
    after: Indices
    """The same before its stop."""

    @property
    def stands(self) -> bool:
        """Whether it is more than a second guess at another class's event."""
        sums = self.after - self.before
        return bool(
            sums[self.label] >= min(sums.max(), _OVERLAPPING * _ONE * (self.stop - self.start))
        )


class Runs:
    """Finds each class's runs in blocks of rows × classes, in bounded memory."""

    def __init__(self, smoothing: Sequence[Smoothing]) -> None:
        self._reach = np.array([each.reach for each in smoothing])
        self._floors = np.array([each.floor for each in smoothing]) * _ONE
        self._gaps = [each.gap for each in smoothing]
        self._margin = int(self._reach.max())
        self._halo = Halo(self._margin, self._margin)
        self._sums = np.zeros(len(smoothing), np.int64)
        self._open: dict[int, Run] = {}
        self._rows = 0

    @property
    def settled(self) -> int:
        """The row before which no run that is still to come can start."""
        return min((run.start for run in self._open.values()), default=self._rows)

    def add(self, probabilities: Floats, *, last: bool) -> list[Run]:
        """The runs that these next rows bring to an end."""
        whole = (np.asarray(probabilities) * _ONE).astype(np.int64)
        block = self._halo.around(Batch.single(whole, last=last), np.concatenate)
        ended = self._extend(block) if len(block.values) else []
        for label, run in [*self._open.items()]:
            if last or self._rows - run.stop > self._gaps[label]:
                ended.append(self._open.pop(label))
        return [run for run in ended if run.stands]

    def _extend(self, block: Batch) -> list[Run]:
        margin, count = self._margin, len(block.values) - block.before - block.after
        # The edge rows repeat, and one more leads, so that every sum is a difference.
        places = np.arange(-margin - 1, count + margin) + block.before
        totals = block.values[places.clip(0, len(block.values) - 1)].cumsum(axis=0)
        offset, ended = self._sums - totals[margin], []
        for label in np.flatnonzero(block.values.max(axis=0) > self._floors).tolist():
            column, reach = totals[:, label], int(self._reach[label])
            smooth = column[margin + reach + 1 :][:count] - column[margin - reach :][:count]
            above = np.zeros(count + 2, bool)
            above[1:-1] = smooth > self._floors[label] * (2 * reach + 1)
            edges = np.flatnonzero(above[1:] != above[:-1])
            peaks = np.maximum.reduceat(smooth, edges[::2]) / (_ONE * (2 * reach + 1))
            for (start, stop), peak in zip(
                edges.reshape(-1, 2).tolist(), peaks.tolist(), strict=True
            ):
                run, after = self._open.get(label), totals[margin + stop] + offset
                if run and self._rows + start - run.stop <= self._gaps[label]:
                    run.stop, run.peak, run.after = self._rows + stop, max(run.peak, peak), after
                    continue
                ended += [run] if run else []
                before = totals[margin + start] + offset
                self._open[label] = Run(
                    label, self._rows + start, self._rows + stop, peak, before, after
                )
        self._sums, self._rows = totals[margin + count] + offset, self._rows + count
        return ended


def require_detector(model: Model) -> tuple[Detector, NetworkPredictor]:
    if not (isinstance(model.head, Detector) and isinstance(model.predictor, NetworkPredictor)):
        raise InputError(
            "The model labels whole clips, and cannot time events. Train a detector: on annotated "
            "recordings, or on the same clips with --background DIR, or with --task events if "
            "they have a class named background."
        )
    return model.head, model.predictor


def seconds_at(source: Source, row: float) -> float:
    """When a row starts. A frame stands for half a hop on each side of its centre."""
    return max(row * source.rows.stride - 0.5, 0) / source.frame_rate


class EventFinder:
    """Finds the events in one recording, given its frames in blocks.

    Each event is given as soon as it is over, or ``in_order``, once no earlier one can follow.
    """

    def __init__(self, model: Model, backend: Backend, *, in_order: bool) -> None:
        self._head, self._predictor = require_detector(model)
        self._backend, self._source, self._in_order = backend, model.front_end, in_order
        self._halo, self._runs = self._source.rows.halo(), Runs(self._head.smoothing)
        # Each block repeats the work for its halo, so live sound is gathered for a while.
        self._halo.fewest = self._halo.after // 4
        self._labels, self._frames = model.labels, 0
        self._waiting: list[Event] = []
        self._relabeller = Relabeller.of(model, backend)

    @property
    def seconds(self) -> float:
        """Of the recording so far, to its last frame's centre."""
        return max(self._frames - 1, 1) / self._source.frame_rate

    def add(self, frames: Batch) -> list[Event]:
        """Take the next block. Digital silence is not dropped, so rows keep their times."""
        frames = self._relabeller.take(frames) if self._relabeller else frames
        backend, self._frames = self._backend, self._frames + len(frames.values)
        block = self._halo.around(frames, backend.concatenate)
        probabilities = np.empty((0, len(self._labels)), np.float32)
        if len(block.values):
            rows = self._source.rows.of(backend, block).clips
            probabilities = backend.to_host(self._predictor.outputs(backend, rows))
        if self._relabeller:
            probabilities = self._relabeller.relabel(probabilities)
        for run in self._runs.add(probabilities, last=frames.last):
            if run.peak >= self._head.thresholds[run.label]:
                heapq.heappush(self._waiting, self._event(run))
        waits = self._in_order and not frames.last
        settled, events = self._seconds_at(self._runs.settled), []
        while self._waiting and not (waits and self._waiting[0].start >= settled):
            events.append(heapq.heappop(self._waiting))
        return events

    def events(self, blocks: Iterable[Batch]) -> Iterator[Event]:
        """Of the blocks up to the recording's last. A bad recording raises an InputError."""
        for block in blocks:
            if block.problems:
                raise InputError(block.problems[0])
            yield from self.add(block)
            if block.last:
                return

    def _event(self, run: Run) -> Event:
        start, end = self._seconds_at(run.start), self._seconds_at(run.stop)
        return Event(start, end, self._labels[run.label], round(run.peak, 4))

    def _seconds_at(self, row: int) -> float:
        return round(min(seconds_at(self._source, row), self.seconds), 6)
