"""Row scores become runs, and annotations become targets."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastasc import Taxonomy
from fastasc.learning.detection import Runs
from fastasc.learning.head import Detector, Smoothing
from fastasc.learning.remix import Scene, Span
from fastasc.learning.thresholds import with_first_smoothing, with_fitted_thresholds


def runs_of(probabilities, smoothing, block=1000):
    runs, found = Runs(smoothing), []
    for start in range(0, len(probabilities), block):
        last = start + block >= len(probabilities)
        found += runs.add(np.float32(probabilities[start : start + block]), last=last)
    return sorted((run.start, run.stop, run.label, round(run.peak, 3)) for run in found)


def test_a_short_gap_is_bridged_and_a_long_one_is_not():
    column = np.array([[0.9, 0.4, 0, 0, 0.5, 0, 0, 0, 0.6]]).T
    assert runs_of(column, [Smoothing(0, 0.3, 2)]) == [(0, 5, 0, 0.9), (8, 9, 0, 0.6)]


def test_smoothing_removes_a_blip():
    column = np.array([[0, 0.9, 0, 0, 0, 0.9, 0.9, 0.9, 0, 0]]).T
    assert runs_of(column, [Smoothing(1, 0.5, 0)]) == [(5, 8, 0, 0.9)]


def test_events_may_overlap_but_a_second_guess_is_dropped():
    rows = np.array([[0.9, 0.7, 0.4]] * 3)
    assert [label for _, _, label, _ in runs_of(rows, [Smoothing(0, 0.3, 0)] * 3)] == [0, 1]


@pytest.mark.parametrize("block", [1, 7, 64])
def test_blocks_give_the_runs_of_the_whole(block):
    rows = np.random.default_rng(0).random((100, 3)).repeat(3, axis=0) ** 2
    smoothing = [Smoothing(0, 0.5, 0), Smoothing(2, 0.35, 3), Smoothing(8, 0.4, 1)]
    whole = runs_of(rows, smoothing)
    assert len(whole) > 20
    assert runs_of(rows, smoothing, block) == whole


def test_targets_are_shares_of_cells_and_part_events_that_touch():
    scene = Scene(np.zeros((16, 8)), [Span(0, 8, 0), Span(4, 7, 1), Span(8, 13, 0)])
    expected = [[1, 1, 1, 0, 1, 1, 0.5, 0], [0, 0, 1, 0.5, 0, 0, 0, 0]]
    assert_array_equal(scene.activity(2, 2).T, expected)


def test_each_class_gets_the_threshold_and_the_gap_that_it_needs():
    """Class 0 is faint and has a pause in it. Class 1 has false alarms up to 0.75."""
    period = np.zeros((200, 2), np.float32)
    period[10:30, 0] = period[50:70, 0] = 0.35
    period[100:110, 1], period[115:125, 1], period[150:160, 1] = 0.99, 0.99, 0.75
    marked = [(10, 70, 0), (100, 110, 1), (115, 125, 1)]
    spans = [Span(a + at, b + at, label) for at in range(0, 8000, 200) for a, b, label in marked]
    scored = [(Scene(np.zeros((8000, 8)), spans), np.tile(period, (40, 1)))]
    head = with_fitted_thresholds(Detector(Taxonomy.flat("ab")), scored, cell=1, collar=3)
    assert head.thresholds == (0.3, 0.8)
    assert head.smoothing[0].gap >= 20 and head.smoothing[1].gap < 5


def test_a_long_class_starts_with_more_smoothing_than_one_that_repeats_at_once():
    long = [Span(at, at + 300, 0) for at in (0, 1000)]
    repeats = [Span(at, at + 30, 1) for at in range(0, 320, 32)]
    scene = Scene(np.zeros((2000, 8)), sorted(long + repeats))
    head = with_first_smoothing(Detector(Taxonomy.flat("ab")), [scene], cell=1)
    assert head.smoothing == (Smoothing(2, 0.2, 72), Smoothing(0, 0.5, 0))
