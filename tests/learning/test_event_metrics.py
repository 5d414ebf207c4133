"""The scores of events and tags, against values that were worked out by hand."""

from itertools import permutations
from pathlib import Path

import numpy as np
import pytest

from fastasc import Event, EventReport, TagReport
from fastasc.data.dataset import Clip
from fastasc.learning.event_metrics import Counts, ScoredRecording, unpaired
from fastasc.learning.tag_metrics import average_precision

MARKED = (Event(0.5, 2.5, "owl"), Event(4, 4.5, "fox"), Event(7, 8, "owl"), Event(9, 9.5, "fox"))
DETECTED = (
    Event(0.6, 1.5, "owl"),  # a hit
    Event(0.7, 1.0, "owl"),  # the same again
    Event(4.1, 4.5, "owl"),  # a substitution
    Event(7.5, 8.0, "owl"),  # too late
)
REPORT = EventReport(("fox", "owl"), (ScoredRecording(Path(), 1800, MARKED, DETECTED),))


def test_scores_by_event():
    assert REPORT.overall.events == Counts(marked=4, detected=4, hits=1, substitutions=1)
    assert (REPORT.event_f1, REPORT.overall.events.error_rate) == (2 / 8, 5 / 4)
    assert REPORT.overall.false_alarms_per_hour == 6
    fox, owl = (score.events for score in REPORT.per_class.values())
    assert (fox.f1, fox.error_rate, owl.f1, owl.error_rate) == (0, 1, 2 / 6, 4 / 2)


def test_scores_by_second():
    # Marked: owl in 0, 1, 2 and 7, fox in 4 and 9. Detected: owl in 0, 1, 4 and 7.
    assert REPORT.overall.segments == Counts(marked=6, detected=4, hits=3, substitutions=1)
    assert (REPORT.segment_f1, REPORT.overall.segments.error_rate) == (6 / 10, 3 / 6)


@pytest.mark.parametrize("seed", range(20))
def test_no_matching_has_more_hits(seed):
    marked, detected = np.random.default_rng(seed).uniform(0, 1.5, (2, 5)).tolist()
    most = max((np.abs(np.subtract(marked, each)) <= 0.2).sum() for each in permutations(detected))
    assert [*map(len, unpaired(marked, detected, collar=0.2))] == [5 - most] * 2


def test_average_precision_takes_ties_together():
    truth, confidence = np.array([1, 0, 1, 0, 1], bool), np.array([0.9, 0.8, 0.8, 0.3, 0.1])
    assert average_precision(truth, confidence) == pytest.approx((1 + 2 / 3 + 3 / 5) / 3)


def test_a_tag_that_no_clip_has_is_left_out_of_the_mean():
    clips = tuple(Clip("", "", tags=tags) for tags in (("a", "b"), ("b",), ()))
    confidence = np.array([[0.2, 0.9, 0.1], [0.6, 0.8, 0.1], [0.1, 0.1, 0.7]])
    report = TagReport(("a", "b", "c"), clips, confidence, confidence > 0.5)
    assert (report.mean_average_precision, report.f1) == ((1 / 2 + 1) / 2, 4 / 7)
