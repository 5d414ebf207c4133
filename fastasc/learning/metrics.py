"""How well a set of clips was classified."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.values import Indices

_LEAST_PROBABILITY = 1e-15
_CONFIDENCE_BINS = 10


@dataclass(frozen=True)
class ClassScore:
    clips: int
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True, eq=False)
class Report:
    labels: tuple[str, ...]
    confusion: Indices
    """Counts of clips, by true label × predicted label."""
    log_loss: float
    overconfidence: NDArray[np.float64]
    """For each tenth of the best probability: its sum, less the clips for which it was right."""

    @classmethod
    def of(
        cls,
        labels: tuple[str, ...],
        truth: NDArray[np.integer],
        predicted: NDArray[np.integer],
        confidence: NDArray[np.floating],
    ) -> Self:
        confusion = np.zeros((len(labels), len(labels)), np.int64)
        np.add.at(confusion, (truth, predicted), 1)
        likelihood = confidence[np.arange(len(truth)), truth].astype(np.float64)
        log_loss = -np.log(likelihood.clip(_LEAST_PROBABILITY)).mean()
        best = confidence.max(axis=1).astype(np.float64)
        bins = np.minimum(best * _CONFIDENCE_BINS, _CONFIDENCE_BINS - 1).astype(np.int64)
        gaps = np.zeros(_CONFIDENCE_BINS)
        np.add.at(gaps, bins, best - (confidence.argmax(axis=1) == truth))
        return cls(labels, confusion, float(log_loss), gaps)

    @classmethod
    def pooled(cls, reports: Sequence["Report"]) -> Self:
        """All their clips as one set. Their labels need not be the same."""
        labels = tuple(sorted({label for report in reports for label in report.labels}))
        confusion = np.zeros((len(labels), len(labels)), np.int64)
        for report in reports:
            places = [labels.index(label) for label in report.labels]
            confusion[np.ix_(places, places)] += report.confusion
        loss = sum(report.log_loss * report.clips for report in reports) / confusion.sum()
        return cls(labels, confusion, float(loss), np.sum([r.overconfidence for r in reports], 0))

    @property
    def clips(self) -> int:
        return int(self.confusion.sum())

    @property
    def accuracy(self) -> float:
        return int(self.confusion.trace()) / self.clips

    @property
    def macro_accuracy(self) -> float:
        """The mean recall of the classes that have clips."""
        return float(np.mean([score.recall for score in self.per_class.values() if score.clips]))

    @property
    def calibration_error(self) -> float:
        """The expected calibration error: how far confidence is from accuracy, over ten bins."""
        return float(np.abs(self.overconfidence).sum()) / self.clips

    @property
    def per_class(self) -> dict[str, ClassScore]:
        """A ratio of no clips is 0."""
        hits, true, predicted = self.confusion.diagonal(), *map(self.confusion.sum, (1, 0))
        counts = zip(self.labels, hits.tolist(), true.tolist(), predicted.tolist(), strict=True)
        return {
            label: ClassScore(
                clips,
                precision=hit / max(chosen, 1),
                recall=hit / max(clips, 1),
                f1=2 * hit / max(clips + chosen, 1),
            )
            for label, hit, clips, chosen in counts
        }

    def to_dict(self) -> dict[str, Any]:
        return {
            "accuracy": self.accuracy,
            "macro_accuracy": self.macro_accuracy,
            "log_loss": self.log_loss,
            "calibration_error": self.calibration_error,
            "clips": self.clips,
            "labels": self.labels,
            "per_class": {label: asdict(score) for label, score in self.per_class.items()},
            "confusion": self.confusion.tolist(),
        }
