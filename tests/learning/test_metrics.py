import numpy as np
import pytest
from sklearn import metrics

from fastasc import Report

LABELS = ("a", "b", "c", "d")


@pytest.mark.parametrize("seed", range(3))
def test_scores_are_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    truth, confidence = rng.integers(3, size=40), rng.dirichlet(np.ones(4), 40)
    predicted = confidence.argmax(axis=1)
    report = Report.of(LABELS, truth, predicted, confidence)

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


def test_pooling_matches_classes_by_name():
    first = Report(("a", "c"), np.array([[1, 2], [0, 1]]), 1, np.zeros(10))
    second = Report(("b", "c"), np.array([[0, 0], [1, 0]]), 6, np.zeros(10))
    pooled = Report.pooled([first, second])
    assert pooled.confusion.tolist() == [[1, 0, 2], [0, 0, 0], [0, 1, 1]]
    assert (pooled.labels, pooled.log_loss) == (("a", "b", "c"), 2)
