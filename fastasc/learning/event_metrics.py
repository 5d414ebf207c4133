"""How well events were detected, by the metrics of Mesaros, Heittola and Virtanen (2016)."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastasc.data.dataset import Clip
from fastasc.data.events import Event
from fastasc.learning.run import Run, answers_of

COLLAR = 0.2
"""The seconds by which a detection's start may be off, as in the DCASE challenges."""
SEGMENT = 1.0
"""The seconds in a segment."""


@dataclass(frozen=True)
class Counts:
    """Of events, or of segments in which a class sounds."""

    marked: int = 0
    detected: int = 0
    hits: int = 0
    substitutions: int = 0
    """Pairs of a miss and a false alarm that differ only in their label."""

    def __add__(self, other: Self) -> Self:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return type(self)(*map(sum, pairs))

    @property
    def false_alarms(self) -> int:
        return self.detected - self.hits

    @property
    def precision(self) -> float:
        return self.hits / max(self.detected, 1)

    @property
    def recall(self) -> float:
        return self.hits / max(self.marked, 1)

    @property
    def f1(self) -> float:
        return 2 * self.hits / max(self.marked + self.detected, 1)

    @property
    def error_rate(self) -> float | None:
        """Substitutions, deletions and insertions for each one marked. None if none is marked."""
        errors = self.marked - self.hits + self.false_alarms - self.substitutions
        return errors / self.marked if self.marked else None


@dataclass(frozen=True)
class DetectionScore:
    """The scores of one class, or of all together."""

    events: Counts
    segments: Counts
    false_alarms_per_hour: float

    def to_dict(self) -> dict[str, Any]:
        scores: dict[str, Any] = {"false_alarms_per_hour": self.false_alarms_per_hour}
        for unit, counts in (("event", self.events), ("segment", self.segments)):
            for name in ("f1", "precision", "recall", "error_rate"):
                scores[f"{unit}_{name}"] = getattr(counts, name)
        return dict(sorted(scores.items())) | {"events": asdict(self.events)}


@dataclass(frozen=True)
class ScoredRecording:
    """What was marked in a recording of so many seconds, and what was detected."""

    path: Path
    seconds: float
    marked: tuple[Event, ...]
    detected: tuple[Event, ...]
    clip: Clip | None = field(default=None, compare=False, repr=False)
    """Its place in a data set, which has its group."""


@dataclass(frozen=True, eq=False)
class EventReport:
    """The marked and the detected events of some recordings. Every score follows from them.

    A detection is a hit if it has a marked event's label and starts within ``collar`` seconds of
    it. Overall scores count every event alike, and run from 0 to 1.
    """

    labels: tuple[str, ...]
    recordings: tuple[ScoredRecording, ...] = field(repr=False)
    collar: float = COLLAR
    run: Run | None = field(default=None, repr=False)
    """How it was made, if it is the whole result of ``evaluate``."""

    @classmethod
    def pooled(cls, reports: Sequence[Self]) -> Self:
        """All their recordings as one set. Their labels need not be the same."""
        labels = tuple(sorted({label for report in reports for label in report.labels}))
        recordings = tuple(each for report in reports for each in report.recordings)
        return cls(labels, recordings, reports[0].collar)

    @property
    def hours(self) -> float:
        return sum(each.seconds for each in self.recordings) / 3600

    @property
    def event_f1(self) -> float:
        return self.overall.events.f1

    @property
    def segment_f1(self) -> float:
        return self.overall.segments.f1

    @property
    def headline(self) -> dict[str, float]:
        return {"event_f1": self.event_f1, "segment_f1": self.segment_f1}

    @cached_property
    def overall(self) -> DetectionScore:
        return self._score([(each.marked, each.detected) for each in self.recordings])

    @cached_property
    def per_class(self) -> dict[str, DetectionScore]:
        lists = [(by_label(each.marked), by_label(each.detected)) for each in self.recordings]
        return {
            label: self._score([(marked[label], detected[label]) for marked, detected in lists])
            for label in self.labels
        }

    @property
    def answers(self) -> list[dict[str, Any]]:
        """For each recording: ``path``, ``fingerprint``, ``group``, the marked events as ``label``
        and the detected as ``predicted``, and by class the ``counts`` of both and of hits."""

        def answer(recording: ScoredRecording) -> dict[str, Any]:
            marked, detected = by_label(recording.marked), by_label(recording.detected)
            labels = sorted({*marked, *detected})
            counts = {k: count_events(marked[k], detected[k], self.collar) for k in labels}
            return {
                "label": [[float(e.start), float(e.end), e.label] for e in recording.marked],
                "predicted": [[e.start, e.end, e.label, e.confidence] for e in recording.detected],
                "counts": {label: [c.marked, c.detected, c.hits] for label, c in counts.items()},
            }

        clips = [each.clip or Clip(each.path, "") for each in self.recordings]
        return answers_of(clips, map(answer, self.recordings))

    def to_dict(self) -> dict[str, Any]:
        return self.overall.to_dict() | {
            "collar": self.collar,
            "recordings": len(self.recordings),
            "hours": self.hours,
            "labels": self.labels,
            "per_class": {label: score.to_dict() for label, score in self.per_class.items()},
            **(self.run.with_answers(self.answers) if self.run else {}),
        }

    def _score(self, pairs: Sequence[tuple[Sequence[Event], Sequence[Event]]]) -> DetectionScore:
        events = sum((count_events(*pair, self.collar) for pair in pairs), Counts())
        segments = sum((count_segments(*pair) for pair in pairs), Counts())
        return DetectionScore(events, segments, events.false_alarms / self.hours)


def by_label(events: Iterable[Event]) -> defaultdict[str, list[Event]]:
    lists = defaultdict(list)
    for event in events:
        lists[event.label].append(event)
    return lists


def count_events(marked: Sequence[Event], detected: Sequence[Event], collar: float) -> Counts:
    """Of one recording. Each marked event takes at most one detection."""
    truth, answers = by_label(marked), by_label(detected)
    missed: list[float] = []
    false: list[float] = []
    for label in {*truth, *answers}:
        starts = ([event.start for event in lists[label]] for lists in (truth, answers))
        own_missed, own_false = unpaired(*starts, collar=collar)
        missed += own_missed
        false += own_false
    deleted, _ = unpaired(missed, false, collar=collar)
    hits = len(marked) - len(missed)
    return Counts(len(marked), len(detected), hits, len(missed) - len(deleted))


def unpaired(
    marked: Iterable[float], detected: Iterable[float], *, collar: float
) -> tuple[list[float], list[float]]:
    """The times of each kind that are left when as many as possible are paired within the collar.

    On a line, to pair the earliest two that fit is as good as any other matching.
    """
    waiting, missed, false = sorted(detected, reverse=True), [], []
    for time in sorted(marked):
        while waiting and time - waiting[-1] > collar:
            false.append(waiting.pop())
        if waiting and waiting[-1] - time <= collar:
            waiting.pop()
        else:
            missed.append(time)
    return missed, false + waiting


def count_segments(marked: Sequence[Event], detected: Sequence[Event]) -> Counts:
    """Of one recording. A class sounds in each segment that one of its events touches."""
    both = [*marked, *detected]
    columns = {label: column for column, label in enumerate({event.label for event in both})}
    segments = math.ceil(max((event.end for event in both), default=0) / SEGMENT)

    def roll(events: Sequence[Event]) -> NDArray[np.bool]:
        sounding = np.zeros((segments, len(columns)), bool)
        for event in events:
            touched = slice(math.floor(event.start / SEGMENT), math.ceil(event.end / SEGMENT))
            sounding[touched, columns[event.label]] = True
        return sounding

    truth, answer = roll(marked), roll(detected)
    substituted = np.minimum((truth & ~answer).sum(axis=1), (answer & ~truth).sum(axis=1))
    return Counts(*(int(each.sum()) for each in (truth, answer, truth & answer, substituted)))
