"""The scores of a recipe on every fold, by stage and by seed."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from fastasc.learning.metrics import Report
from fastasc.learning.recipe import StageRecord


@dataclass(frozen=True)
class FoldScore:
    """What a stage has learnt, on one fold's test clips."""

    record: StageRecord
    report: Report
    frame_accuracy: float


@dataclass(frozen=True)
class StageScore:
    name: str
    level: int
    """The finest that the stage predicts, and the one on which it is scored."""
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
    """The scores of one seed. If there were several it is the first, and ``seeds`` has them all."""

    fold_numbers: tuple[int, ...]
    stages: tuple[StageScore, ...]
    given_folds: bool
    """Whether the folds came with the data."""
    grouped: bool
    """Whether anything was known of which clips share a recording."""
    seed: int
    later_seeds: tuple["CrossValidation", ...] = field(default=(), repr=False)

    @property
    def accuracy(self) -> float:
        """By clip, after the last stage: the mean over folds."""
        return self.stages[-1].accuracy

    @property
    def folds(self) -> dict[int, Report]:
        """By the fold's number, after the last stage."""
        reports = (fold.report for fold in self.stages[-1].folds)
        return dict(zip(self.fold_numbers, reports, strict=True))

    @property
    def pooled(self) -> Report:
        """All folds' test clips as one set."""
        return Report.pooled([*self.folds.values()])

    @property
    def seeds(self) -> dict[int, "CrossValidation"]:
        """By the seed, what it gives alone."""
        return {each.seed: each for each in (replace(self, later_seeds=()), *self.later_seeds)}

    def over_seeds(self, stage: int = -1) -> Spread:
        """Of a stage's accuracy, by default the last one's."""
        scores = [each.stages[stage].accuracy for each in self.seeds.values()]
        return Spread(float(np.mean(scores)), float(np.std(scores, ddof=1)) if scores[1:] else None)

    def to_dict(self) -> dict[str, Any]:
        scores = self.pooled.to_dict() | {
            "accuracy": self.accuracy,
            "folds": [{"fold": number} | report.to_dict() for number, report in self.folds.items()],
            "stages": [stage.to_dict() for stage in self.stages],
        }
        if self.later_seeds:
            scores["over_seeds"] = self.over_seeds()._asdict()
            scores["seeds"] = [
                {"seed": seed, "accuracy": each.accuracy}
                | {"stages": [stage.to_dict() for stage in each.stages]}
                for seed, each in self.seeds.items()
            ]
        return scores
