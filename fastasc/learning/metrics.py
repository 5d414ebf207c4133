"""How well clips were classified: in one test set, or in every fold of a cross-validation."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.values import Indices
from fastasc.data.dataset import Clip
from fastasc.data.groups import groups_of
from fastasc.data.limits import as_list
from fastasc.data.table import as_heading
from fastasc.data.taxonomy import Taxonomy
from fastasc.data.wording import some_of, suggestion
from fastasc.errors import InputError
from fastasc.learning.recipe import StageRecord
from fastasc.learning.run import Run, answers_of

_LEAST_PROBABILITY = 1e-15
_CONFIDENCE_BINS = 10
_Z = 1.959963984540054
"""95 % of a normal distribution lies within so many deviations."""


@dataclass(frozen=True)
class ClassScore:
    clips: int
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class Confusion:
    label: str
    predicted: str
    clips: int


@dataclass(frozen=True)
class Mistake:
    path: Path
    label: str
    predicted: str
    confidence: float
    """The probability of the predicted label."""


@dataclass(frozen=True, eq=False)
class Report:
    """The scores of a classifier on labelled clips. Accuracies run from 0 to 1.

    It holds what was answered for each clip, and every score is computed from that.
    """

    taxonomy: Taxonomy
    scored: tuple[Clip, ...] = field(repr=False)
    truth: NDArray[np.integer] = field(repr=False)
    predicted: NDArray[np.integer] = field(repr=False)
    """Like ``truth``, an index into ``labels`` for each clip."""
    confidence: NDArray[np.floating] = field(repr=False)
    """The probabilities, as clips × labels."""
    columns: tuple[str, ...] = ()
    """The manifest's columns for whose values ``to_dict`` also gives scores."""
    run: Run | None = field(default=None, repr=False)
    """How it was made, if it is the whole result of ``evaluate``."""
    novelty: NDArray[np.floating] | None = field(default=None, repr=False)
    """Each clip's, if the model can tell. It changes no score."""

    @classmethod
    def pooled(cls, reports: Sequence["Report"]) -> Self:
        """One report of all these reports' clips. Their labels need not be the same."""
        taxonomy = Taxonomy(tuple(sorted({row for r in reports for row in r.taxonomy.lineages})))
        truth, predicted, confidence = [], [], []
        for report in reports:
            places = taxonomy.targets(report.labels)
            truth.append(places[report.truth])
            predicted.append(places[report.predicted])
            confidence.append(np.zeros((report.clips, len(taxonomy.labels))))
            confidence[-1][:, places] = report.confidence
        novelties = [report.novelty for report in reports if report.novelty is not None]
        scored = tuple(clip for report in reports for clip in report.scored)
        return cls(
            taxonomy,
            scored,
            np.concatenate(truth),
            np.concatenate(predicted),
            np.concatenate(confidence),
            reports[0].columns,
            novelty=np.concatenate(novelties) if len(novelties) == len(reports) else None,
        )

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return self.taxonomy.labels

    @property
    def clips(self) -> int:
        return len(self.scored)

    @property
    def groups(self) -> int:
        """The number of groups. A clip with no group forms one, with any copies of it."""
        return int(self._group_numbers.max()) + 1

    @property
    def accuracy(self) -> float:
        return float(np.mean(self.truth == self.predicted))

    @property
    def unknown(self) -> int | None:
        """How many clips ``predict`` would call unknown, if the model can tell."""
        return None if self.novelty is None else int((self.novelty > 1).sum())

    @property
    def interval(self) -> tuple[float, float]:
        """The 95 % confidence interval of the accuracy, which allows for groups."""
        return accuracy_interval(self.truth == self.predicted, self._group_numbers)

    @property
    def level_accuracy(self) -> list[float]:
        """From the labels upwards: how often the predicted label has the right ancestor."""
        levels = (self.taxonomy.targets(self.labels, lvl) for lvl in range(self.taxonomy.levels))
        return [float(np.mean(above[self.truth] == above[self.predicted])) for above in levels]

    @property
    def macro_accuracy(self) -> float:
        """The mean recall of the classes that have clips."""
        return float(np.mean([score.recall for score in self.per_class.values() if score.clips]))

    @property
    def log_loss(self) -> float:
        """The mean negative logarithm of the true label's probability, in nats."""
        likelihood = self.confidence[np.arange(self.clips), self.truth].astype(np.float64)
        return float(np.log(1 / likelihood.clip(_LEAST_PROBABILITY)).mean())

    @property
    def calibration_error(self) -> float:
        """The expected calibration error: how far confidence is from accuracy, over ten bins."""
        best = self.confidence.max(axis=1).astype(np.float64)
        bins = np.minimum(best * _CONFIDENCE_BINS, _CONFIDENCE_BINS - 1).astype(np.int64)
        gaps = np.bincount(bins, best - (self.confidence.argmax(axis=1) == self.truth))
        return float(np.abs(gaps).sum()) / self.clips

    @property
    def confusion(self) -> Indices:
        """Counts of clips, by true label × predicted label."""
        counts = np.zeros((len(self.labels), len(self.labels)), np.int64)
        np.add.at(counts, (self.truth, self.predicted), 1)
        return counts

    @property
    def per_class(self) -> dict[str, ClassScore]:
        """Each label's clips, precision, recall and F1. A ratio of no clips is 0."""
        confusion = self.confusion
        hits, true, predicted = confusion.diagonal(), *map(confusion.sum, (1, 0))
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

    @property
    def confused(self) -> list[Confusion]:
        """Each label that was taken for another, the most frequent pair first."""
        counts = self.confusion
        pairs = [
            Confusion(self.labels[true], self.labels[chosen], int(counts[true, chosen]))
            for true, chosen in np.argwhere(counts)
            if true != chosen
        ]
        return sorted(pairs, key=lambda pair: -pair.clips)

    @property
    def misclassified(self) -> list[Mistake]:
        """The wrong answers, the most confident first, as those may well be labelled wrongly."""
        answers = zip(self.scored, self.truth, self.predicted, self.confidence, strict=True)
        mistakes = [
            Mistake(clip.path, self.labels[true], self.labels[chosen], float(confidence[chosen]))
            for clip, true, chosen, confidence in answers
            if true != chosen
        ]
        return sorted(mistakes, key=lambda mistake: -mistake.confidence)

    @property
    def answers(self) -> list[dict[str, Any]]:
        """For each clip: ``path``, ``fingerprint``, ``group``, ``label``, ``predicted`` and the
        ``confidence`` in that."""
        rows = zip(self.truth, self.predicted, self.confidence, strict=True)
        answers = (
            {"label": self.labels[true], "predicted": self.labels[chosen]}
            | {"confidence": float(confidence[chosen])}
            for true, chosen, confidence in rows
        )
        return answers_of(self.scored, answers)

    def by(self, column: str) -> dict[str, Self]:
        """A report for each value in a column of the manifest."""
        rows = defaultdict(list)
        for row, value in enumerate(_column_of(self.scored, column)):
            rows[value].append(row)
        return {value: self._take(rows[value]) for value in sorted(rows)}

    def to_dict(self) -> dict[str, Any]:
        return self._summary() | {
            "level_accuracy": self.level_accuracy,
            "calibration_error": self.calibration_error,
            "labels": self.labels,
            "per_class": {label: asdict(score) for label, score in self.per_class.items()},
            "confusion": self.confusion.tolist(),
            "confused": [asdict(pair) for pair in self.confused],
            "misclassified": [vars(m) | {"path": str(m.path)} for m in self.misclassified],
            "by": {
                column: {value: part._summary() for value, part in self.by(column).items()}
                for column in self.columns
            },
            **(self.run.with_answers(self.answers) if self.run else {}),
        }

    def _summary(self) -> dict[str, Any]:
        return {
            "accuracy": self.accuracy,
            "interval": self.interval,
            "macro_accuracy": self.macro_accuracy,
            "log_loss": self.log_loss,
            "clips": self.clips,
            "groups": self.groups,
            "unknown": self.unknown,
        }

    def _take(self, rows: list[int]) -> Self:
        return replace(
            self,
            scored=tuple(self.scored[row] for row in rows),
            truth=self.truth[rows],
            predicted=self.predicted[rows],
            confidence=self.confidence[rows],
            run=None,
            novelty=None if self.novelty is None else self.novelty[rows],
        )

    @cached_property
    def _group_numbers(self) -> Indices:
        numbers = {clip: n for n, group in enumerate(groups_of(self.scored)) for clip in group}
        return np.array([numbers[clip] for clip in self.scored])


def require_columns(clips: Sequence[Clip], names: str | Sequence[str]) -> tuple[str, ...]:
    """The names, once it is known that the clips have these columns."""
    names = tuple(map(str, as_list(names)))
    for name in names:
        _column_of(clips, name)
    return names


def _column_of(clips: Sequence[Clip], name: str) -> list[str]:
    """Each clip's value under a heading, which is matched as the manifest's own are."""
    headings = dict.fromkeys(heading for clip in clips for heading in clip.columns)
    alike = [heading for heading in headings if as_heading(heading) == as_heading(name)]
    if not alike:
        known = f"Choose from {some_of(map(repr, headings))}.{suggestion(name, headings)}"
        advice = known if headings else "List the clips in a manifest with that heading."
        raise InputError(f"The data has no column {name!r}. {advice}")
    heading = name if name in alike else alike[0]
    return [clip.columns.get(heading, "") for clip in clips]


def accuracy_interval(right: NDArray[np.bool_], groups: NDArray[np.integer]) -> tuple[float, float]:
    """Wilson's 95 % interval, for as many independent clips as these are worth.

    Groups are numbered from 0. If each clip is its own, they are worth their number.
    """
    sizes, hits = np.bincount(groups), np.bincount(groups, right)
    clips, share = len(right), float(right.mean())
    between_groups = np.sum((hits - share * sizes) ** 2)
    if_independent = clips * share * (1 - share)
    # Their ratio is the design effect. A few mistakes cannot show that whole recordings fail, so
    # each gets half of what one such recording, of the usual size, would add.
    usual = np.sum(sizes**2) / clips
    effect = (between_groups + usual**2 / 2) / (if_independent + usual / 2)
    pull = _Z**2 * max(float(effect), 1) / clips
    centre, radius = share + pull / 2, math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return max((centre - radius) / (1 + pull), 0.0), min((centre + radius) / (1 + pull), 1.0)


@dataclass(frozen=True)
class FoldScore:
    """What a stage has learnt, on one fold's test clips."""

    record: StageRecord
    report: Report
    frame_accuracy: float


@dataclass(frozen=True)
class StageScore:
    """A stage's scores on every fold."""

    name: str
    level: int
    """The finest level of the taxonomy that the stage predicts, on which it is scored."""
    folds: tuple[FoldScore, ...]

    @property
    def accuracy(self) -> float:
        return float(np.mean([fold.report.accuracy for fold in self.folds]))

    @property
    def frame_accuracy(self) -> float:
        return float(np.mean([fold.frame_accuracy for fold in self.folds]))

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "level": self.level,
            "accuracy": self.accuracy,
            "frame_accuracy": self.frame_accuracy,
            "fold_accuracy": [fold.report.accuracy for fold in self.folds],
            "fold_frame_accuracy": [fold.frame_accuracy for fold in self.folds],
            "fold_steps": [fold.record.steps for fold in self.folds],
        }


class Spread(NamedTuple):
    mean: float
    deviation: float | None
    """The sample's standard deviation, which one value does not have."""


@dataclass(frozen=True)
class CrossValidation:
    """A recipe's scores on every fold and after every stage, as ``crossval`` returns them.

    They are those of the first seed. If there were several, ``seeds`` has them all.
    """

    fold_numbers: tuple[int, ...]
    stages: tuple[StageScore, ...]
    given_folds: bool
    """Whether the folds came with the data."""
    grouped: bool
    """Whether anything was known of which clips share a recording."""
    seed: int
    later_seeds: tuple["CrossValidation", ...] = field(default=(), repr=False)
    run: Run | None = field(default=None, repr=False)
    """How it was made."""

    @property
    def accuracy(self) -> float:
        """The mean over folds of the accuracy by clip, after the last stage."""
        return self.stages[-1].accuracy

    @property
    def folds(self) -> dict[int, Report]:
        """Each fold's report after the last stage, by the fold's number."""
        reports = (fold.report for fold in self.stages[-1].folds)
        return dict(zip(self.fold_numbers, reports, strict=True))

    @property
    def pooled(self) -> Report:
        """The report of all folds' test clips as one set."""
        return Report.pooled([*self.folds.values()])

    @property
    def seeds(self) -> dict[int, "CrossValidation"]:
        """For each seed, the cross-validation that it gives alone."""
        return {each.seed: each for each in (replace(self, later_seeds=()), *self.later_seeds)}

    def over_seeds(self, stage: int = -1) -> Spread:
        """The mean and deviation over seeds of a stage's accuracy, by default the last one's."""
        scores = [each.stages[stage].accuracy for each in self.seeds.values()]
        return Spread(float(np.mean(scores)), float(np.std(scores, ddof=1)) if scores[1:] else None)

    def to_dict(self) -> dict[str, Any]:
        scores = self.pooled.to_dict() | {
            "accuracy": self.accuracy,
            "folds": [{"fold": number} | report.to_dict() for number, report in self.folds.items()],
            "stages": [stage.to_dict() for stage in self.stages],
        }
        if self.run:
            scores |= self.run.with_answers(self.pooled.answers)
        if self.later_seeds:
            scores["over_seeds"] = self.over_seeds()._asdict()
            scores["seeds"] = [
                {"seed": seed, "accuracy": each.accuracy}
                | {"stages": [stage.to_dict() for stage in each.stages]}
                | {"answers": each.pooled.answers}
                for seed, each in self.seeds.items()
            ]
        return scores
