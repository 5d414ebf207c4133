"""How well clips with any number of labels were tagged."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from itertools import compress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastasc.data.dataset import Clip, labels_of
from fastasc.learning.run import Run, answers_of


@dataclass(frozen=True)
class TagScore:
    """The scores of one tag. It has no average precision if no clip has it."""

    clips: int
    average_precision: float | None
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True, eq=False)
class TagReport:
    """What was answered for each clip, as arrays of clips × labels. Scores run from 0 to 1."""

    labels: tuple[str, ...]
    scored: tuple[Clip, ...] = field(repr=False)
    confidence: NDArray[np.floating] = field(repr=False)
    predicted: NDArray[np.bool] = field(repr=False)
    """Where the confidence reaches the tag's threshold."""
    run: Run | None = field(default=None, repr=False)
    """How it was made, if it is the whole result of ``evaluate``."""

    @classmethod
    def pooled(cls, reports: Sequence[Self]) -> Self:
        """All their clips as one set. Their labels need not be the same."""
        scored = tuple(clip for report in reports for clip in report.scored)
        labels = sorted({*labels_of(scored)}.union(*(report.labels for report in reports)))
        confidence, predicted = np.zeros((2, len(scored), len(labels)))
        first = 0
        for report in reports:
            cells = slice(first, first + report.clips), [*map(labels.index, report.labels)]
            confidence[cells], predicted[cells] = report.confidence, report.predicted
            first += report.clips
        return cls(tuple(labels), scored, confidence, predicted > 0)

    @property
    def clips(self) -> int:
        return len(self.scored)

    @property
    def truth(self) -> NDArray[np.bool]:
        return np.array([[label in clip.labels for label in self.labels] for clip in self.scored])

    @property
    def mean_average_precision(self) -> float:
        """Over the tags that some clip has."""
        found = [score.average_precision or 0 for score in self.per_class.values() if score.clips]
        return sum(found) / max(len(found), 1)

    @property
    def f1(self) -> float:
        """Over all pairs of a clip and a tag."""
        truth = self.truth
        return float(
            2 * (truth & self.predicted).sum() / max(int(truth.sum() + self.predicted.sum()), 1)
        )

    @property
    def headline(self) -> dict[str, float]:
        return {"mean_average_precision": self.mean_average_precision, "f1": self.f1}

    @property
    def per_class(self) -> dict[str, TagScore]:
        scores = {}
        columns = zip(self.labels, self.truth.T, self.confidence.T, self.predicted.T, strict=True)
        for label, truth, confidence, predicted in columns:
            clips, chosen, hits = (
                int(each.sum()) for each in (truth, predicted, truth & predicted)
            )
            scores[label] = TagScore(
                clips,
                average_precision(truth, confidence) if clips else None,
                precision=hits / max(chosen, 1),
                recall=hits / max(clips, 1),
                f1=2 * hits / max(clips + chosen, 1),
            )
        return scores

    @property
    def chosen(self) -> list[tuple[str, ...]]:
        """The tags that each clip was given."""
        return [tuple(sorted(compress(self.labels, row))) for row in self.predicted]

    @property
    def answers(self) -> list[dict[str, Any]]:
        """For each clip: ``path``, ``fingerprint``, ``group``, and the lists of tags ``label`` and
        ``predicted``."""
        pairs = zip(self.scored, self.chosen, strict=True)
        answers = ({"label": [*clip.labels], "predicted": [*tags]} for clip, tags in pairs)
        return answers_of(self.scored, answers)

    def to_dict(self) -> dict[str, Any]:
        return self.headline | {
            "clips": self.clips,
            "labels": self.labels,
            "per_class": {label: asdict(score) for label, score in self.per_class.items()},
            **(self.run.with_answers(self.answers) if self.run else {}),
        }


def average_precision(truth: NDArray[np.bool], confidence: NDArray[np.floating]) -> float:
    """The mean, over the true clips, of the precision among all that score at least as high."""
    own = np.sort(confidence[truth])
    hits, chosen = (len(each) - each.searchsorted(own) for each in (own, np.sort(confidence)))
    return float(np.mean(hits / chosen))
