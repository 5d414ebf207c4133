"""Scores a model on labelled clips."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from fastasc.backend import Device, Precision
from fastasc.data.dataset import Clip, Dataset, Task, labels_of
from fastasc.data.events import Event
from fastasc.data.files import PathLike, Sound
from fastasc.data.folds import clips_to_test
from fastasc.data.layouts import as_dataset
from fastasc.data.limits import require_number
from fastasc.data.tags import join_in
from fastasc.data.wording import some_of, suggestion
from fastasc.errors import InputError
from fastasc.learning.event_metrics import COLLAR, EventReport, ScoredRecording
from fastasc.learning.head import Sigmoid
from fastasc.learning.metrics import Report, require_columns
from fastasc.learning.model import Model
from fastasc.learning.model_file import as_model
from fastasc.learning.predictor import Decision, require_decision
from fastasc.learning.scoring import ClipScores
from fastasc.learning.tag_metrics import TagReport
from fastasc.plots.canvas import require_free_plot
from fastasc.plots.confusion import draw_confusion
from fastasc.workflows.detect import search
from fastasc.workflows.devices import device_to_score
from fastasc.workflows.job import Job, report_left_out
from fastasc.workflows.leaks import warn_of_known_clips
from fastasc.workflows.progress import Progress
from fastasc.workflows.reporting import require_free_report, run_of, write_report


def evaluate(
    model: PathLike | Model,
    data: PathLike | Dataset,
    *,
    fold: int | None = None,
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
) -> Report | TagReport | EventReport:
    """Score the model on ``data``: on its test split if it has one, or on one fold's test part.

    ``by`` names columns of the manifest to score by, ``plot`` a file for the confusion matrix, and
    ``report`` an HTML file on which to listen to the clips. They replace a file only with
    ``force``. An ``executor``'s workers share the clips.

    A tagger gets a ``TagReport``. A detector gets an ``EventReport``, in which a hit must start
    within ``collar`` seconds of a marked event.
    """
    require_decision(decision)
    model_file, model = model, as_model(model)
    dataset = as_dataset(data, task_to_read(model))
    require_scoring(dataset, model.task, collar, by=by, plot=plot)
    if model.task != "events":
        model.require_clip_answers(decision)
    require_free_plot(plot, force=force, inputs=chain([model_file], dataset.files))
    require_free_report(report, force=force, inputs=chain([model_file], dataset.files))
    clips = clips_to_test(dataset, fold)
    columns = require_columns(clips, by)
    if unknown := [label for label in labels_of(clips) if label not in model.labels]:
        raise InputError(
            f"The model does not know {some_of(map(repr, unknown))}. "
            f"Its labels are {some_of(map(repr, model.labels))}."
            + suggestion(unknown[0], model.labels)
        )

    sounds = [clip.sound for clip in clips]
    device = device_to_score(device, threads, sounds, model.recipe.source, model.predictor)
    job = Job.open(device, threads, precision, channel, progress, executor)
    result: Report | TagReport | EventReport
    if model.task == "label":
        scored = _clip_scores(job, model, clips, skip_bad=skip_bad)
        novelties = [each.novelty for each in scored.values()]
        result = Report(
            model.taxonomy,
            tuple(scored),
            truth=model.taxonomy.targets(clip.label for clip in scored),
            predicted=np.array([getattr(each, decision).argmax() for each in scored.values()]),
            confidence=np.array([each.confidence for each in scored.values()]),
            columns=columns,
            novelty=None if None in novelties else np.array(novelties),
        )
        if plot is not None:
            draw_confusion(plot, result)
    else:
        result = several_scored(job, model, clips, collar, skip_bad=skip_bad)
    options = {"model": model_file, "fold": fold, "decision": decision}
    result = replace(result, run=run_of("eval", job, dataset, model.recipe, model.seed, **options))
    if report is not None:
        write_report(report, job, dataset, result, [model.history])
    return result


def task_to_read(model: Model) -> Task | None:
    """How the model's test data is read, where the model knows better than the data shows.

    A few clips may not show that a cell is a list, or that ``car, truck`` is one class.
    """
    if model.task == "tags":
        return "tags"
    return "label" if model.task == "label" and join_in(model.labels) else None


def require_scoring(dataset: Dataset, task: str, collar: float, **for_labels: object) -> None:
    """Refuse data that cannot score a model of this task, and options that its scores lack."""
    require_number("collar", collar, 0, 3600)
    if task == "events" and (dataset.task != task or any(c.is_isolated for c in dataset.clips)):
        raise InputError(
            f"A detector is scored on annotated recordings, and {dataset.source} has no times. "
            "Give a table with a start, an end and a label for each event."
        )
    if dataset.task != task:
        raise InputError(
            f"{dataset.source} has {dataset.task}, and the model gives each clip one label. "
            "Train one on such data, or read these clips with --task label."
        )
    if task != "label" and (given := [name for name, value in for_labels.items() if value]):
        raise InputError(f"--{given[0]} is for clips with one label, and these have {task}.")


def several_scored(
    job: Job, model: Model, clips: Sequence[Clip], collar: float, *, skip_bad: bool
) -> TagReport | EventReport:
    """The report of a tagger or a detector."""
    assert isinstance(model.head, Sigmoid)
    if model.task == "tags":
        scored = _clip_scores(job, model, clips, skip_bad=skip_bad)
        confidence = np.array([scores.confidence for scores in scored.values()])
        return TagReport(model.labels, (*scored,), confidence, confidence >= model.head.thresholds)
    found = dict(
        zip(clips, job.each(partial(_detected, model), [c.sound for c in clips]), strict=True)
    )
    bad = {clip: answer for clip, answer in found.items() if isinstance(answer, str)}
    report_left_out(clips, bad, [], skip_bad=skip_bad)
    warn_of_known_clips(found.keys() - bad, model.trained_on, model.source_trained_on)
    recordings = tuple(
        ScoredRecording(clip.path, answer[0], clip.events or (), answer[1], clip)
        for clip, answer in found.items()
        if not isinstance(answer, str)
    )
    return EventReport(tuple(sorted({*model.labels, *labels_of(clips)})), recordings, collar)


def _clip_scores(
    job: Job, model: Model, clips: Sequence[Clip], *, skip_bad: bool
) -> dict[Clip, ClipScores]:
    """Of the clips that can be read and are not silent."""
    answers = dict(zip(clips, job.scores(model, [clip.sound for clip in clips]), strict=True))
    scored = {clip: scores for clip, scores in answers.items() if scores.confidence is not None}
    bad = {clip: scores.problem for clip, scores in answers.items() if scores.problem}
    silent = [clip for clip in answers if clip not in scored and clip not in bad]
    report_left_out(clips, bad, silent, skip_bad=skip_bad)

    warn_of_known_clips(scored, model.trained_on, model.source_trained_on)
    return scored


def _detected(
    model: Model, job: Job, sounds: Sequence[Sound]
) -> Iterator[tuple[float, tuple[Event, ...]] | str]:
    """Each recording's seconds and events, or why it cannot be read."""
    for recording in search(job, model, sounds):
        try:
            events = tuple(recording.events)
        except InputError as error:
            yield str(error.__cause__)
        else:
            yield recording.seconds, events
