from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics

from fastasc import InputError, Report, Taxonomy
from fastasc.data.dataset import Clip, Dataset
from fastasc.learning.metrics import accuracy_interval

TAXONOMY = Taxonomy((("a", "x"), ("b", "y"), ("c", "x"), ("d", "y")))


def report_of(truth, confidence, taxonomy=TAXONOMY):
    """The clips come in groups of two, and from three devices in turn."""
    clips = tuple(
        Clip(Path(f"{n}.wav"), taxonomy.labels[true], f"g{n // 2}", {"Device ID": "pqr"[n % 3]})
        for n, true in enumerate(truth)
    )
    confidence = np.array(confidence, float)
    return Report(taxonomy, clips, np.array(truth), confidence.argmax(axis=1), confidence)


@pytest.mark.parametrize("seed", range(3))
def test_scores_are_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    truth, confidence = rng.integers(3, size=40), rng.dirichlet(np.ones(4), 40)
    predicted, report = confidence.argmax(axis=1), report_of(truth, confidence)

    every = {"labels": range(4)}
    assert report.accuracy == metrics.accuracy_score(truth, predicted)
    assert report.macro_accuracy == pytest.approx(
        metrics.recall_score(truth, predicted, labels=range(3), average="macro")
    )
    assert report.log_loss == pytest.approx(metrics.log_loss(truth, confidence, **every))
    assert report.confusion.tolist() == metrics.confusion_matrix(truth, predicted, **every).tolist()
    np.testing.assert_allclose(
        np.transpose([(s.precision, s.recall, s.f1, s.clips) for s in report.per_class.values()]),
        metrics.precision_recall_fscore_support(truth, predicted, zero_division=0, **every),
    )
    assert report.level_accuracy == [
        metrics.accuracy_score(truth, predicted),
        metrics.accuracy_score(truth % 2, predicted % 2),
    ]
    assert {value: part.accuracy for value, part in report.by("device_id").items()} == {
        value: metrics.accuracy_score(truth[n::3], predicted[n::3]) for n, value in enumerate("pqr")
    }


def test_calibration_error_is_the_gap_within_each_tenth():
    confidence = [[0.95, 0.05]] * 4 + [[0.45, 0.55]] * 2
    report = report_of([0, 0, 0, 1, 1, 1], confidence, Taxonomy.flat("ab"))
    expected = (4 * (0.95 - 0.75) + 2 * (1 - 0.55)) / 6
    assert report.calibration_error == pytest.approx(expected)
    assert Report.pooled([report, report]).calibration_error == pytest.approx(expected)


def test_pooling_matches_classes_by_name():
    first = report_of([0, 0, 1], [[0.8, 0.2], [0.4, 0.6], [0.1, 0.9]], Taxonomy.flat("ac"))
    second = report_of([1], [[0.7, 0.3]], Taxonomy.flat("bc"))
    pooled = Report.pooled([first, second])
    assert pooled.labels == ("a", "b", "c")
    assert pooled.confusion.tolist() == [[1, 0, 1], [0, 0, 0], [0, 1, 1]]
    assert pooled.log_loss == pytest.approx(-np.log([0.8, 0.4, 0.9, 0.3]).mean())


def test_the_worst_mistakes_come_first():
    confidence = [[0.4, 0.6], [0.7, 0.3], [0.9, 0.1], [0.2, 0.8]]
    report = report_of([0, 1, 1, 1], confidence, Taxonomy.flat("ab"))
    assert [(p.label, p.predicted, p.clips) for p in report.confused] == [
        ("b", "a", 2),
        ("a", "b", 1),
    ]
    assert [(m.path.stem, m.label, m.predicted, m.confidence) for m in report.misclassified] == [
        ("2", "b", "a", 0.9),
        ("1", "b", "a", 0.7),
        ("0", "a", "b", 0.6),
    ]
    assert report.groups == 2


def test_copies_of_a_clip_do_not_narrow_the_interval():
    rows = np.arange(20).repeat(5)
    clips = Dataset.from_arrays(rows[:, None, None] + [0, 1], ["a"] * len(rows)).clips
    report = Report(Taxonomy.flat("ab"), clips, 0 * rows, rows % 2, np.eye(2)[rows % 2])
    assert report.groups == 20
    assert report.interval == pytest.approx(binomtest(10, 20).proportion_ci(0.95, "wilson"))


def test_an_unknown_column_is_refused_with_those_that_there_are():
    with pytest.raises(InputError, match=r"no column 'city'\. Choose from 'Device ID'"):
        report_of([0], [[1, 0, 0, 0]]).by("city")


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5)), min_size=2))
def test_the_interval_is_wilsons_and_groups_only_widen_it(clips):
    right, groups = map(np.array, zip(*clips, strict=True))
    wilson = binomtest(int(right.sum()), len(right)).proportion_ci(method="wilson")
    assert accuracy_interval(right, np.arange(len(right))) == pytest.approx(wilson)
    low, high = accuracy_interval(right, np.unique(groups, return_inverse=True)[1])
    assert 0 <= low <= wilson.low + 1e-12 and wilson.high - 1e-12 <= high <= 1


@pytest.mark.parametrize(("recordings", "accuracy"), [(8, 0.8), (40, 0.8), (40, 0.95)])
def test_the_interval_holds_the_truth_when_cuts_of_a_recording_agree(recordings, accuracy):
    rng, grouped, naive = np.random.default_rng(0), [], []
    for _ in range(1000):
        groups = np.repeat(np.arange(recordings), rng.integers(4, 20, recordings))
        right = rng.random(len(groups)) < rng.beta(accuracy, 1 - accuracy, recordings)[groups]
        for held, units in ((grouped, groups), (naive, np.arange(len(groups)))):
            low, high = accuracy_interval(right, units)
            held.append(low <= accuracy <= high)
    assert np.mean(naive) < 0.7 and 0.92 < np.mean(grouped) < 0.99
