"""Scores a recipe on every fold, with one seed or several."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from fastasc.backend import Device, Precision
from fastasc.backend.protocol import Backend
from fastasc.backend.values import Clips, Indices, Scores
from fastasc.data.dataset import Clip, Dataset, Fold, Sounds, Task
from fastasc.data.files import PathLike
from fastasc.data.folds import check_fold, folds_of
from fastasc.data.layouts import as_dataset
from fastasc.data.limits import require_count, require_seed
from fastasc.data.taxonomy import Taxonomy, as_taxonomy
from fastasc.errors import InputError
from fastasc.frontend.backbone import Backbone
from fastasc.learning.built_in import NAMES
from fastasc.learning.callbacks import ReportProgress
from fastasc.learning.event_metrics import COLLAR
from fastasc.learning.examples import Examples
from fastasc.learning.fit import fit_recipe, total_steps
from fastasc.learning.fold_reports import FoldReports
from fastasc.learning.head import Head, Softmax
from fastasc.learning.metrics import CrossValidation, FoldScore, StageScore, require_columns
from fastasc.learning.model import Model
from fastasc.learning.model_file import as_model
from fastasc.learning.predictor import Decision, require_decision
from fastasc.learning.recipe import Recipe, StageRecord
from fastasc.learning.recipe_file import open_backbone
from fastasc.learning.scoring import score
from fastasc.learning.splits import Split
from fastasc.learning.weights import Pretrained
from fastasc.plots.canvas import require_free_plot
from fastasc.plots.confusion import draw_confusion
from fastasc.workflows.devices import device_to_train
from fastasc.workflows.evaluate import require_scoring, several_scored
from fastasc.workflows.job import Job
from fastasc.workflows.leaks import warn_of_copies, warn_of_known_clips
from fastasc.workflows.parallel import MOST_AHEAD, ordered_map
from fastasc.workflows.progress import Meter, Progress
from fastasc.workflows.recipes import configure
from fastasc.workflows.reporting import require_free_report, run_of, write_report
from fastasc.workflows.train import require_every_class, train

_MOST_SEEDS = 1000
_MOST_BYTES_UNDER_WAY = 2**31

type _StageScores = list[tuple[StageRecord, Scores]]


def crossval(
    data: PathLike | Dataset,
    *,
    task: Task | None = None,
    recipe: PathLike | Recipe = "default",
    backbone: PathLike | Backbone | None = None,
    source: PathLike | Model | None = None,
    taxonomy: PathLike | Taxonomy | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    seed: int = 0,
    seeds: int = 1,
    settings: Mapping[str, object] | None = None,
    decision: Decision = "confidence",
    by: str | Sequence[str] = (),
    collar: float = COLLAR,
    plot: PathLike | None = None,
    report: PathLike | None = None,
    force: bool = False,
    channel: int | None = None,
    skip_bad: bool = False,
    device: Device = "auto",
    threads: int | None = None,
    precision: Precision = "auto",
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> CrossValidation | FoldReports[Any]:
    """Train and score a recipe on every fold, each as ``train`` and ``eval`` would.

    ``decision``, ``by``, ``plot`` and ``report`` are as for ``eval``, over all folds' test clips,
    and the other options as for ``train``. It is all done with so many ``seeds``, from ``seed`` on.
    An ``executor``'s workers share the reading of the clips, and then the folds.

    For tags or events the result is ``FoldReports``, and ``collar`` is as for ``eval``.
    """
    require_count("seeds", seeds, 1, _MOST_SEEDS)
    require_seed(seed)
    all_seeds = range(int(seed), int(seed) + seeds)
    require_seed(all_seeds[-1], "The last seed")
    require_decision(decision)
    dataset = as_dataset(data, task)
    require_scoring(dataset, dataset.task, collar, by=by, plot=plot)
    require_free_plot(
        plot, force=force, inputs=chain((recipe, backbone, source, taxonomy), dataset.files)
    )
    require_free_report(
        report, force=force, inputs=chain((recipe, backbone, source, taxonomy), dataset.files)
    )
    options: dict[str, object] = {"recipe_name": recipe, "backbone": backbone, "source": source}
    options |= {"taxonomy": taxonomy, "decision": decision}
    if dataset.task != "label":
        # Files are opened or placed here, as a worker's relative paths may start elsewhere.
        backbone, settings = open_backbone(backbone, settings or {})
        if isinstance(recipe, str | Path) and recipe not in NAMES and Path(recipe).is_file():
            recipe = Path(recipe).absolute()
        fit = partial(
            train,
            epochs=epochs,
            batch_size=batch_size,
            settings=settings,
            recipe=recipe,
            backbone=backbone,
            source=None if source is None else as_model(source),
            taxonomy=None if taxonomy is None else as_taxonomy(taxonomy),
        )
        job = Job(device, threads, precision, channel, progress, executor)
        return _fold_by_fold(
            job, dataset, all_seeds, fit, collar, options, report, skip_bad=skip_bad
        )
    recipe, head, pretrained = configure(
        dataset.clips,
        recipe,
        source,
        taxonomy,
        settings,
        backbone,
        channel=channel,
        threads=threads,
        epochs=epochs,
        batch_size=batch_size,
    )
    assert isinstance(head, Softmax)
    folds = folds_of(dataset)
    for fold in folds:
        check_fold(fold)
    columns = require_columns([clip for fold in folds for clip in fold.test], by)

    used = dict.fromkeys(clip for fold in folds for clip in (*fold.train, *fold.test))
    sounds, shares = Sounds([*used]), [len(f.train) / len(used) for f in folds] * seeds
    device = device_to_train(device, threads, sounds, recipe, len(head.taxonomy.labels), shares)
    job = Job.open(device, threads, precision, channel, progress, executor)
    fewest = min(len(fold.train) for fold in folds)
    examples = job.training_examples(recipe, list(used), fewest, skip_bad=skip_bad)
    splits = [_split_of(fold, examples.clips) for fold in folds]
    parts = [(examples.at(split.train), examples.at(split.test)) for split in splits]
    known = pretrained.trained_on if pretrained else frozenset()
    warn_of_copies(parts)
    warn_of_known_clips({clip for _, test in parts for clip in test.clips}, source_trained_on=known)

    splits = [split.with_held_out(recipe, examples.clips, known) for split in splits]
    heads = [head.restricted_to(train) for train, _ in parts]
    run = run_of("crossval", job, dataset, recipe, all_seeds[0], **options)
    tasks = [
        _FoldTask(
            recipe, head, split, seed, pretrained, report is not None and seed == all_seeds[0]
        )
        for seed in all_seeds
        for head, split in zip(heads, splits, strict=True)
    ]
    outcomes = iter(_run_folds(job, tasks, examples))

    def fold_scores(head: Softmax, test: Examples) -> Iterator[FoldScore]:
        for stage, (record, scores) in zip(recipe.stages, next(outcomes), strict=True):
            level = stage.levels[0]
            report = head.report(scores, test, level, by_votes=decision == "votes", columns=columns)
            yield FoldScore(record, report, head.row_accuracy(scores, test, level))

    numbers = tuple(fold.number for fold in folds)
    given, grouped = bool(dataset.given_folds), any(clip.group for clip in dataset.clips)
    results = []
    for seed in all_seeds:
        by_fold = [[*fold_scores(head, test)] for head, (_, test) in zip(heads, parts, strict=True)]
        stages = tuple(
            StageScore(stage.name, stage.levels[0], scores)
            for stage, scores in zip(recipe.stages, zip(*by_fold, strict=True), strict=True)
        )
        results.append(
            CrossValidation(numbers, stages, given, grouped, seed, run=replace(run, seed=seed))
        )
    if plot is not None:
        draw_confusion(plot, results[0].pooled)
    if report is not None:
        records = ([fold.record for fold in stage.folds] for stage in results[0].stages)
        write_report(report, job, dataset, results[0], [*zip(*records, strict=True)])
    return replace(results[0], later_seeds=tuple(results[1:]))


def _fold_by_fold(
    job: Job,
    dataset: Dataset,
    seeds: range,
    fit: Callable[..., Model],
    collar: float,
    options: Mapping[str, object],
    report: PathLike | None,
    *,
    skip_bad: bool,
) -> FoldReports[Any]:
    """Train and score a tagger or a detector on each fold, which reads its clips anew."""
    folds = folds_of(dataset)
    for fold in folds:
        check_fold(fold)
    run = partial(_trained_and_scored, fit, collar, skip_bad)
    outcomes = job.each(run, [(fold, seed) for seed in seeds for fold in folds])
    scored, histories, recipes, devices = zip(*outcomes, strict=True)
    reports = iter(scored)
    numbers = tuple(fold.number for fold in folds)
    first, *later = (FoldReports(numbers, tuple(next(reports) for _ in folds), s) for s in seeds)
    made = run_of(
        "crossval", replace(job, device=devices[0]), dataset, recipes[0], seeds[0], **options
    )
    result = replace(first, later_seeds=tuple(later), run=made)
    if report is not None:
        write_report(report, job, dataset, result, histories[: len(folds)])
    return result


def _trained_and_scored(
    fit: Callable[..., Model],
    collar: float,
    skip_bad: bool,
    job: Job,
    runs: Sequence[tuple[Fold, int]],
) -> Iterator[tuple[Any, tuple[StageRecord, ...], Recipe, Device]]:
    """Each report, with the model's history and recipe, and the device that trained it."""
    how = {name: getattr(job, name) for name in ("device", "threads", "precision", "channel")}
    for fold, seed in runs:
        clips = tuple(replace(clip, file=job.locate(clip.path)) for clip in fold.train)
        data = Dataset(Path(f"Fold {fold.number}"), clips)
        model = fit(data, seed=seed, skip_bad=skip_bad, progress=job.progress, **how)
        sounds, classes = Sounds(clips), len(model.labels)
        device = device_to_train(job.device, job.threads, sounds, model.recipe, classes)
        report = several_scored(job, model, fold.test, collar, skip_bad=skip_bad)
        yield report, model.history, model.recipe, device


def _split_of(fold: Fold, clips: Sequence[Clip]) -> Split:
    """The fold as positions among the clips that could be read."""
    positions = {clip: position for position, clip in enumerate(clips)}
    train, test = ([c for c in part if c in positions] for part in (fold.train, fold.test))
    require_every_class(fold.train, train)
    if not test:
        raise InputError(f"Fold {fold.number} has no clip left to test on.")
    return Split(np.array([positions[c] for c in train]), np.array([positions[c] for c in test]))


class _FoldTask(NamedTuple):
    """One fold with one seed. It holds no frames, so it is cheap to send to a worker."""

    recipe: Recipe
    head: Head
    split: Split
    seed: int
    pretrained: Pretrained | None
    has_curves: bool
    """Whether the loss of some test clips is followed during training, for the report."""


def _run_fold(
    backend: Backend, examples: Examples, advance: Callable[[int], None], task: _FoldTask
) -> _StageScores:
    """Each stage's scores of the test clips. Those of the last are calibrated."""
    recipe, head, split, seed, pretrained, has_curves = task
    callbacks = [ReportProgress(advance)]
    fitted, calibrated = fit_recipe(
        backend,
        recipe,
        head,
        examples,
        split,
        seed=seed,
        pretrained=pretrained,
        callbacks=callbacks,
        monitored=examples.at(split.some_of_test) if has_curves else None,
    )
    test = examples.at(split.test)
    heads = [*[head] * (len(fitted) - 1), calibrated]
    return [
        (stage.record, score(backend, stage.predictor, own, test, advance))
        for stage, own in zip(fitted, heads, strict=True)
    ]


def _run_folds(job: Job, tasks: Sequence[_FoldTask], examples: Examples) -> list[_StageScores]:
    """On the job's executor, or else on as many threads as the device gains by."""
    steps = [total_steps(task.recipe, task.head, examples, task.split) for task in tasks]
    meter = Meter(job.progress, "Training", sum(steps))
    if job.executor is None:
        backend = job.backend

        def run_here(task: _FoldTask) -> _StageScores:
            with backend.active():  # a new thread starts on the first GPU
                return _run_fold(backend, examples, meter.advance, task)

        with ThreadPoolExecutor(backend.jobs, "fastasc-fold") as pool:
            try:
                return [*ordered_map(pool, run_here, tasks)]
            finally:  # after Ctrl-C or a failure, the other folds must not run on
                meter.stop()

    finished: list[_StageScores] = []

    def run_on(executor: Executor, supply: Examples | _ExamplesOnDisk, ahead: int) -> None:
        run = partial(_run_fold_on_worker, job.for_worker(), supply)
        with closing(ordered_map(executor, run, tasks[len(finished) :], ahead)) as results:
            for result in results:
                meter.advance(steps[len(finished)])
                finished.append(result)

    bare = (replace(clip, file="", columns={}, in_memory=None) for clip in examples.clips)
    examples = replace(examples, clips=tuple(bare))
    with suppress(_OutOfReach), _on_disk(examples) as on_disk:
        run_on(job.executor, on_disk, MOST_AHEAD)
    # If a worker did not see the folder, each task that is left carries the frames.
    copies = _MOST_BYTES_UNDER_WAY // examples.frames.values.nbytes
    run_on(job.executor, examples, min(max(copies, 2), MOST_AHEAD))
    return finished


class _OutOfReach(Exception):
    """The temporary folder cannot be written, a worker does not see it, or its run has ended."""


@dataclass(frozen=True, eq=False)
class _ExamplesOnDisk:
    """Examples whose frames lie in a temporary folder, for workers to map."""

    folder: Path
    clips: tuple[Clip, ...]
    spans: tuple[tuple[Indices, Indices], ...]
    """The starts and the lengths of the clips' rows, and of any copies."""

    def open(self) -> Examples:
        with _reaching():
            values = np.asarray(np.load(self.folder / "frames.npy", mmap_mode="r"))
            moments = np.asarray(np.memmap(self.folder / "moments", np.float64, "r"))
        by_clip = tuple(moments.reshape(len(self.clips), 2, -1))
        frames, *copies = (Clips(values, *span) for span in self.spans)
        return Examples(self.clips, frames, by_clip, copies=next(iter(copies), None))


@contextmanager
def _on_disk(examples: Examples) -> Iterator[_ExamplesOnDisk]:
    with _reaching():
        temporary = TemporaryDirectory(prefix="fastasc-")
    with temporary:
        folder, frames = Path(temporary.name).absolute(), examples.frames
        with _reaching(), (folder / "moments").open("wb") as file:
            np.save(folder / "frames.npy", frames.values)
            file.writelines(moments.data for moments in examples.read_moments())
        spans = ((rows.starts, rows.lengths) for rows in (frames, examples.copies) if rows)
        yield _ExamplesOnDisk(folder, examples.clips, tuple(spans))


def _run_fold_on_worker(
    job: Job, supply: Examples | _ExamplesOnDisk, task: _FoldTask
) -> _StageScores:
    if isinstance(supply, Examples):
        return _run_fold(job.backend, supply.held_by(job.backend), lambda _: None, task)

    def stop_if_abandoned(_: int) -> None:
        """An executor cannot stop a task that has begun, so it ends once its folder is gone."""
        with _reaching():
            supply.folder.stat()

    return _run_fold(job.backend, supply.open().held_by(job.backend), stop_if_abandoned, task)


@contextmanager
def _reaching() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _OutOfReach(error) from error
