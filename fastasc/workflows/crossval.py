"""Scores a recipe on every fold, with one seed or several."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from fastasc.backend import Device, Precision
from fastasc.data.dataset import Dataset
from fastasc.data.files import PathLike
from fastasc.data.folds import check_fold, folds_of
from fastasc.data.layouts import as_dataset
from fastasc.data.limits import require_count, require_seed
from fastasc.data.taxonomy import Taxonomy
from fastasc.errors import InputError
from fastasc.learning.cross_validation import CrossValidation, FoldScore, StageScore
from fastasc.learning.judge import Decision, require_decision
from fastasc.learning.metrics import Report, require_columns
from fastasc.learning.model import Model
from fastasc.learning.recipe import Recipe
from fastasc.plots.canvas import require_plotting
from fastasc.plots.confusion import draw_confusion
from fastasc.workflows.job import Job
from fastasc.workflows.leaks import warn_of_copies, warn_of_known_clips
from fastasc.workflows.plan import Plan, require_every_class
from fastasc.workflows.progress import Progress
from fastasc.workflows.trials import Outcome, Trial, outcomes_of

_MOST_SEEDS = 1000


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
    dataset = as_dataset(data)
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
    all_seeds = range(int(seed), int(seed) + seeds)
    require_seed(all_seeds[-1], "The last seed")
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
    warn_of_copies(splits.values())
    tested = {clip for _, test in splits.values() for clip in test.clips}
    warn_of_known_clips(tested, source_trained_on=plan.source_trained_on)

    first = [Trial(plan.on(train), test) for train, test in splits.values()]
    trials = [replace(each, run=each.run.with_seed(seed)) for seed in all_seeds for each in first]
    outcomes = iter(outcomes_of(job, trials, examples))
    given, grouped = bool(dataset.given_folds), any(clip.group for clip in dataset.clips)
    results = []
    for seed in all_seeds:
        by_fold = [_scores(trial, next(outcomes), decision, columns) for trial in first]
        stages = tuple(
            StageScore(stage.name, stage.levels[0], scores)
            for stage, scores in zip(plan.recipe.stages, zip(*by_fold, strict=True), strict=True)
        )
        results.append(CrossValidation(tuple(splits), stages, given, grouped, seed))
    if plot is not None:
        draw_confusion(plot, results[0].pooled)
    return replace(results[0], later_seeds=tuple(results[1:]))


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
