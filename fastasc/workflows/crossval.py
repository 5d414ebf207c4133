"""Scores a recipe on every fold, with one seed or several."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from fastasc.backend import Device, Precision
from fastasc.data.dataset import Dataset
from fastasc.data.files import PathLike
from fastasc.data.folds import check_fold, folds_of
from fastasc.data.layouts import open_dataset
from fastasc.data.limits import require_count
from fastasc.data.taxonomy import Taxonomy
from fastasc.data.wording import some_of
from fastasc.errors import InputError
from fastasc.learning.examples import Examples
from fastasc.learning.judge import Decision, require_decision
from fastasc.learning.metrics import Report, require_columns
from fastasc.learning.model import Model
from fastasc.learning.recipe import Recipe, StageRecord
from fastasc.plots.canvas import require_plotting
from fastasc.plots.confusion import draw_confusion
from fastasc.workflows.job import Job, warn_of_known_clips
from fastasc.workflows.plan import Plan, require_every_class
from fastasc.workflows.progress import Progress
from fastasc.workflows.trials import Outcome, Trial, outcomes_of

_MOST_SEEDS = 1000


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


def crossval(
    data: PathLike | Dataset,
    *,
    recipe: PathLike | Recipe = "default",
    source: PathLike | Model | None = None,
    taxonomy: PathLike | Taxonomy | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    seed: int = 0,
    seeds: int = 1,
    settings: Mapping[str, object] | None = None,
    decision: Decision = "confidence",
    by: str | Sequence[str] = (),
    plot: PathLike | None = None,
    channel: int | None = None,
    skip_bad: bool = False,
    device: Device = "auto",
    threads: int | None = None,
    precision: Precision = "auto",
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> CrossValidation:
    """Score a recipe on every fold. Each has the result of ``train`` and ``eval`` on that fold.

    ``by`` and ``plot`` are as for ``eval``, over all folds' test clips. It is all done with so
    many ``seeds``, from ``seed`` on. An ``executor``'s workers share the clips, and then the folds.
    """
    require_count("seeds", seeds, 1, _MOST_SEEDS)
    require_decision(decision)
    if plot is not None:
        require_plotting(plot)
    dataset = data if isinstance(data, Dataset) else open_dataset(data)
    plan = Plan.of(
        dataset.clips,
        recipe,
        source,
        taxonomy,
        settings,
        epochs=epochs,
        batch_size=batch_size,
        seed=seed,
    )
    folds = folds_of(dataset)
    for fold in folds:
        check_fold(fold)
    columns = require_columns([clip for fold in folds for clip in fold.test], by)

    job = Job.open(device, threads, precision, channel, progress, executor)
    used = dict.fromkeys(clip for fold in folds for clip in (*fold.train, *fold.test))
    examples = job.examples(plan.recipe.front_end, list(used), skip_bad=skip_bad)
    left, splits = {*examples.clips}, {}
    for fold in folds:
        train, test = ([clip for clip in part if clip in left] for part in (fold.train, fold.test))
        require_every_class(fold.train, train)
        if not test:
            raise InputError(f"Fold {fold.number} has no clip left to test on.")
        splits[fold.number] = examples.take(train), examples.take(test)
    _warn_of_copies(splits.values())
    tested = {clip for _, test in splits.values() for clip in test.clips}
    warn_of_known_clips(tested, source_trained_on=plan.source_trained_on)

    first = [Trial(plan.on(train), test) for train, test in splits.values()]
    chosen = range(int(seed), int(seed) + seeds)
    trials = [replace(each, run=each.run.with_seed(seed)) for seed in chosen for each in first]
    outcomes = iter(outcomes_of(job, trials, examples))
    given, grouped = bool(dataset.given_folds), any(clip.group for clip in dataset.clips)
    results = []
    for seed in chosen:
        by_fold = [_scores(trial, next(outcomes), decision, columns) for trial in first]
        stages = tuple(
            StageScore(stage.name, stage.levels[0], scores)
            for stage, scores in zip(plan.recipe.stages, zip(*by_fold, strict=True), strict=True)
        )
        results.append(CrossValidation(tuple(splits), stages, given, grouped, seed))
    if plot is not None:
        draw_confusion(plot, results[0].pooled)
    return replace(results[0], later_seeds=tuple(results[1:]))


def _warn_of_copies(splits: Iterable[tuple[Examples, Examples]]) -> None:
    copies = {clip.path for train, test in splits for clip in test.copies_of(train)}
    if copies:
        warnings.warn(
            "These test clips have a copy in their fold's training part, which flatters the "
            f"score: {some_of(sorted(copies))}. Remove the copies, or put them in one group.",
            stacklevel=3,
        )


def _scores(
    trial: Trial, outcomes: list[Outcome], decision: Decision, columns: tuple[str, ...]
) -> list[FoldScore]:
    course, test, results = trial.run.course, trial.test, []
    for stage, (record, confidence, votes) in zip(course.recipe.stages, outcomes, strict=True):
        level = stage.levels[0]
        truth = course.taxonomy.targets(test.labels, level)
        predicted = (votes if decision == "votes" else confidence).argmax(axis=1)
        classes = Taxonomy(tuple(dict.fromkeys(row[level:] for row in course.taxonomy.lineages)))
        report = Report(classes, test.clips, truth, predicted, confidence, columns)
        by_frame = np.average(votes[np.arange(len(truth)), truth], weights=test.frames.lengths)
        results.append(FoldScore(record, report, float(by_frame)))
    return results
