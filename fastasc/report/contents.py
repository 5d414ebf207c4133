"""What the page shows of each kind of result."""

import random
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastasc.data.dataset import Dataset
from fastasc.data.events import Event
from fastasc.data.files import Sound
from fastasc.data.wording import counted, percent
from fastasc.learning.event_metrics import EventReport, ScoredRecording, by_label, unpaired
from fastasc.learning.fold_reports import FoldReports
from fastasc.learning.metrics import CrossValidation, Report
from fastasc.learning.recipe import StageRecord
from fastasc.learning.tag_metrics import TagReport
from fastasc.report.excerpts import Span
from fastasc.report.page import Contents, Item, Score
from fastasc.report.table import EventTable, table_of_clips

_SHARES = ("Precision", "Recall", "F1")


def contents_of(
    result: Report | TagReport | EventReport | CrossValidation | FoldReports[Any], dataset: Dataset
) -> Contents:
    """Of a result of ``eval`` or ``crossval`` on this data set."""
    if isinstance(result, CrossValidation):
        return _of_labels(result.pooled, dataset, "Mean accuracy of folds", result.accuracy)
    if isinstance(result, Report):
        return _of_labels(result, dataset, "Accuracy", result.accuracy)
    report = result.pooled if isinstance(result, FoldReports) else result
    return (
        _of_tags(report, dataset) if isinstance(report, TagReport) else _of_events(report, dataset)
    )


def _of_labels(report: Report, dataset: Dataset, heading: str, accuracy: float) -> Contents:
    rows = {clip: row for row, clip in enumerate(dataset.clips)}
    answers = zip(report.scored, report.predicted.tolist(), report.confidence, strict=True)
    items = [
        Item(clip.sound, rows[clip], (clip.label,), (report.labels[best],), float(scores[best]))
        for clip, best, scores in answers
    ]
    low, high = report.interval
    wrong = sum(item.labels != item.answers for item in items)
    groups = f" in {counted(report.groups, 'group')}" * (report.groups < report.clips)
    scores = [
        Score(heading, percent(accuracy), f"95 % interval {100 * low:.1f} to {percent(high)}"),
        Score("Macro accuracy", percent(report.macro_accuracy), "each class counts alike"),
        Score("Mistakes", f"{wrong:,}", f"of {counted(report.clips, 'clip')}{groups}"),
        Score("Log-loss", f"{report.log_loss:.3f}", "lower is better"),
        Score("Calibration error", f"{100 * report.calibration_error:.1f}", "points of confidence"),
    ]
    classes = {
        label: (s.clips, s.precision, s.recall, s.f1) for label, s in report.per_class.items()
    }
    items.sort(key=lambda item: item.confidence or 0)
    return Contents("label", scores, ("Clips", *_SHARES), classes, items, table_of_clips(dataset))


def _of_tags(report: TagReport, dataset: Dataset) -> Contents:
    """A clip's confidence is that of its surest wrong tag, or else of its least sure right one."""
    rows = {str(clip.file): row for row, clip in enumerate(dataset.clips)}  # workers send copies
    wrong = report.predicted != report.truth
    sureness = np.where(report.predicted, report.confidence, 1 - report.confidence)
    confidence = np.where(wrong.any(axis=1), (sureness * wrong).max(axis=1), sureness.min(axis=1))
    items = [
        Item(clip.sound, rows[str(clip.file)], clip.labels, tags, own)
        for clip, tags, own in zip(report.scored, report.chosen, confidence.tolist(), strict=True)
    ]
    scores = [
        Score("Mean average precision", percent(report.mean_average_precision), "over the tags"),
        Score("F1", percent(report.f1), "over all clips and tags"),
        Score("Mistakes", f"{wrong.any(axis=1).sum():,}", f"of {counted(report.clips, 'clip')}"),
    ]
    classes = {
        label: (s.clips, s.precision, s.recall, s.f1, s.average_precision or 0)
        for label, s in report.per_class.items()
    }
    items.sort(key=lambda item: item.confidence or 0)
    headings = ("Clips", *_SHARES, "Average precision")
    return Contents("tags", scores, headings, classes, items, table_of_clips(dataset))


def _of_events(report: EventReport, dataset: Dataset) -> Contents:
    """Hits, substitutions, misses and false alarms. The table has what is marked in the data."""
    rows, items = EventTable(dataset), []
    scored = {recording.path: recording for recording in report.recordings}
    for clip in dataset.clips:
        rows.add(clip.sound, None)
        if clip.path not in scored:
            for event in clip.events or ():
                rows.add(clip.sound, event, [event.label])
            continue
        recording = scored[clip.path]
        matches = _matches(recording, report.collar)
        marked_at, detected_at = map(_overlapping, (recording.marked, recording.detected))
        for event, marked, detected in sorted(matches, key=lambda match: match.event):
            labels, answers = ((each.label,) if each else () for each in (marked, detected))
            row, span = rows.add(clip.sound, event, labels), Span(event.start, event.end)
            confidence = detected.confidence if detected else None
            overlaps = marked_at(span) if not marked else () if detected else detected_at(span)
            items.append(Item(clip.sound, row, labels, answers, confidence, span, overlaps))

    overall, events = report.overall, report.overall.events
    rate = f"{overall.false_alarms_per_hour:,.1f} an hour"
    scores = [
        Score("F1 by event", percent(events.f1), f"starts within {1000 * report.collar:g} ms"),
        Score("F1 by second", percent(overall.segments.f1), _length(report.hours * 3600)),
        Score("Found", f"{events.hits:,}", f"of {counted(events.marked, 'marked event')}"),
        Score("False alarms", f"{events.false_alarms:,}", rate),
    ]
    counts = {label: score.events for label, score in report.per_class.items()}
    classes = {label: (c.marked, c.precision, c.recall, c.f1) for label, c in counts.items()}
    items.sort(key=lambda item: item.confidence or 0)
    return Contents("events", scores, ("Events", *_SHARES), classes, items, rows.table)


def _overlapping(events: Sequence[Event]) -> Callable[[Span], tuple[tuple[float, str], ...]]:
    """Finds the events that share with a span at least half of the shorter of the two."""
    starts, ends = np.reshape([(event.start, event.end) for event in events], (-1, 2)).T

    def at(span: Span) -> tuple[tuple[float, str], ...]:
        shared = np.minimum(ends, span.end) - np.maximum(starts, span.start)
        found = np.flatnonzero(2 * shared >= np.minimum(ends - starts, span.end - span.start))
        return tuple((events[index].start, events[index].label) for index in found.tolist())

    return at


def _length(seconds: float) -> str:
    unit, size = ("h", 3600) if seconds > 7200 else ("min", 60) if seconds > 120 else ("s", 1)
    return f"in {seconds / size:,.0f} {unit} of sound"


class _Match(NamedTuple):
    event: Event
    """The marked one, if there is one."""
    marked: Event | None
    detected: Event | None


def _matches(recording: ScoredRecording, collar: float) -> Iterator[_Match]:
    """The events paired as the scores pair them: first by label, and then what is left."""
    truth, answers = by_label(recording.marked), by_label(recording.detected)
    missed: list[Event] = []
    false: list[Event] = []
    for label in sorted({*truth, *answers}):
        hits, own_missed, own_false = _paired(truth[label], answers[label], collar)
        yield from hits
        missed += own_missed
        false += own_false
    substitutions, missed, false = _paired(missed, false, collar)
    yield from substitutions
    yield from (_Match(event, event, None) for event in missed)
    yield from (_Match(event, None, event) for event in false)


def _paired(
    marked: Sequence[Event], detected: Sequence[Event], collar: float
) -> tuple[list[_Match], list[Event], list[Event]]:
    """The pairs, and the events of each kind that are left."""
    kinds = (marked, detected)
    times = unpaired(*([event.start for event in own] for own in kinds), collar=collar)
    paired: tuple[list[Event], ...] = ([], [])
    alone: tuple[list[Event], ...] = ([], [])
    for kind, left in enumerate(map(Counter, times)):
        for event in sorted(kinds[kind]):
            (alone if left[event.start] > 0 else paired)[kind].append(event)
            left[event.start] -= 1
    return [_Match(m, m, d) for m, d in zip(*paired, strict=True)], alone[0], alone[1]


def of_detections(detections: Mapping[Sound, Sequence[Event]], labels: Sequence[str]) -> Contents:
    """What was detected in each recording. The table has all of it."""
    rows, items = EventTable(), []
    by_class: dict[str, list[float]] = {label: [] for label in labels}
    for sound, events in detections.items():
        rows.add(sound, None)
        for event in sorted(events):
            row, span = rows.add(sound, event, [event.label]), Span(event.start, event.end)
            items.append(Item(sound, row, (), (event.label,), event.confidence, span))
            by_class[event.label].append(event.confidence)

    found = sum(map(bool, by_class.values()))
    empty = sum(not events for events in detections.values())
    scores = [
        Score("Events", f"{len(items):,}", f"of {found:,} of the model's {len(labels):,} classes"),
        Score("Recordings", f"{len(detections):,}", f"{empty:,} with no event"),
    ]
    classes = {k: (len(own), sum(own) / max(len(own), 1)) for k, own in by_class.items()}
    random.Random(0).shuffle(items)  # so that a full page holds all confidences and recordings
    headings = ("Events", "Mean confidence")
    return Contents("events", scores, headings, classes, items, rows.table, has_truth=False)


def curves_of(histories: Sequence[Sequence[StageRecord]]) -> list[dict[str, Any]]:
    """For each stage that has any, the loss curves in each of the histories."""
    curves = (
        {
            "name": records[0].name,
            "training": [each.training_curve for each in records if each.training_curve],
            "validation": [each.validation_curve for each in records if each.validation_curve],
        }
        for records in zip(*histories, strict=True)
    )
    return [stage for stage in curves if stage["training"]]
