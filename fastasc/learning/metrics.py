"""How well a set of clips was classified."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.values import Indices

_LEAST_PROBABILITY = 1e-15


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
        return cls(labels, confusion, float(-np.log(likelihood.clip(_LEAST_PROBABILITY)).mean()))

    @classmethod
    def pooled(cls, reports: Sequence["Report"]) -> Self:
        """All their clips as one set. Their labels need not be the same."""
        labels = tuple(sorted({label for report in reports for label in report.labels}))
        confusion = np.zeros((len(labels), len(labels)), np.int64)
        for report in reports:
            places = [labels.index(label) for label in report.labels]
            confusion[np.ix_(places, places)] += report.confusion
        loss = sum(report.log_loss * report.clips for report in reports) / confusion.sum()
        return cls(labels, confusion, float(loss))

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
            "clips": self.clips,
            "labels": self.labels,
            "per_class": {label: asdict(score) for label, score in self.per_class.items()},
            "confusion": self.confusion.tolist(),
        }
