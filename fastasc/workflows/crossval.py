"""Trains and scores every fold, side by side where the device gains by it."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastasc.backend import Device, Precision
from fastasc.backend.protocol import Backend
from fastasc.data.dataset import Dataset
from fastasc.data.files import PathLike
from fastasc.data.folds import check_fold, folds_of
from fastasc.data.layouts import open_dataset
from fastasc.data.taxonomy import Taxonomy
from fastasc.data.wording import some_of
from fastasc.errors import InputError
from fastasc.learning.calibration import sharpened
from fastasc.learning.examples import Examples
from fastasc.learning.judge import Decision, require_decision
from fastasc.learning.metrics import Report, require_columns
from fastasc.learning.model import Model
from fastasc.learning.recipe import Recipe, StageRecord
from fastasc.learning.scoring import score
from fastasc.plots.canvas import require_plotting
from fastasc.plots.confusion import draw_confusion
from fastasc.workflows.job import Job, warn_of_known_clips
from fastasc.workflows.plan import Plan, Run, require_every_class
from fastasc.workflows.progress import Meter, Progress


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


@dataclass(frozen=True)
class CrossValidation:
    fold_numbers: tuple[int, ...]
    stages: tuple[StageScore, ...]
    given_folds: bool
    """Whether the folds came with the data."""
    grouped: bool
    """Whether anything was known of which clips share a recording."""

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

    def to_dict(self) -> dict[str, Any]:
        return self.pooled.to_dict() | {
            "accuracy": self.accuracy,
            "folds": [{"fold": number} | report.to_dict() for number, report in self.folds.items()],
            "stages": [stage.to_dict() for stage in self.stages],
        }


def crossval(
    data: PathLike | Dataset,
    *,
    recipe: PathLike | Recipe = "default",
    source: PathLike | Model | None = None,
    taxonomy: PathLike | Taxonomy | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    seed: int = 0,
    settings: Mapping[str, object] | None = None,
    decision: Decision = "confidence",
    by: str | Sequence[str] = (),
    plot: PathLike | None = None,
    channel: int | None = None,
    skip_bad: bool = False,
    device: Device = "auto",
    threads: int | None = None,
    precision: Precision = "auto",
    progress: Progress | None = None,
) -> CrossValidation:
    """Score a recipe on every fold. Each has the result of ``train`` and ``eval`` on that fold.

    ``by`` and ``plot`` are as for ``eval``, over all folds' test clips.
    """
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

    job = Job.open(device, threads, precision, channel, progress)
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

    work = [(plan.on(train), test) for train, test in splits.values()]
    meter = Meter(progress, "Training", sum(run.steps for run, _ in work))
    with ThreadPoolExecutor(job.backend.jobs, "fastasc-fold") as pool:
        try:
            runs = [
                pool.submit(_run_fold, job.backend, run, test, decision, columns, meter)
                for run, test in work
            ]
            _await(runs)
        finally:  # after Ctrl-C or a failure, the other folds must not run on
            meter.stop()
            pool.shutdown(cancel_futures=True)
    stages = tuple(
        StageScore(stage.name, stage.levels[0], tuple(run.result()[index] for run in runs))
        for index, stage in enumerate(plan.recipe.stages)
    )
    grouped = any(clip.group for clip in dataset.clips)
    result = CrossValidation(tuple(splits), stages, bool(dataset.given_folds), grouped)
    if plot is not None:
        draw_confusion(plot, result.pooled)
    return result


def _await(runs: list[Future[list[FoldScore]]]) -> None:
    """Raise the first failure. A wait with no timeout could sleep through a Ctrl-C."""
    unfinished = {*runs}
    while unfinished:
        finished, unfinished = wait(unfinished, timeout=0.1)
        for run in finished:
            run.result()


def _warn_of_copies(splits: Iterable[tuple[Examples, Examples]]) -> None:
    copies = {clip.path for train, test in splits for clip in test.copies_of(train)}
    if copies:
        warnings.warn(
            "These test clips have a copy in their fold's training part, which flatters the "
            f"score: {some_of(sorted(copies))}. Remove the copies, or put them in one group.",
            stacklevel=3,
        )


def _run_fold(
    backend: Backend,
    run: Run,
    test: Examples,
    decision: Decision,
    columns: tuple[str, ...],
    meter: Meter,
) -> list[FoldScore]:
    taxonomy, stages, results = run.course.taxonomy, run.course.recipe.stages, []
    sharpness = run.sharpness(backend, meter.advance)
    for stage, (record, judge) in zip(stages, run.course.run(backend, meter.advance), strict=True):
        level = stage.levels[0]
        truth = taxonomy.targets(test.labels, level)
        scores = score(backend, judge, test, meter.advance)
        confidence, votes = scores.confidence, scores.votes
        if stage is stages[-1]:
            confidence = sharpened(confidence.astype(np.float64), sharpness)
        predicted = (votes if decision == "votes" else confidence).argmax(axis=1)
        classes = Taxonomy(tuple(dict.fromkeys(row[level:] for row in taxonomy.lineages)))
        report = Report(classes, test.clips, truth, predicted, confidence, columns)
        by_frame = np.average(votes[np.arange(len(truth)), truth], weights=test.frames.lengths)
        results.append(FoldScore(record, report, float(by_frame)))
    return results
