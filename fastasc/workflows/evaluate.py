"""Scores a model on labelled clips."""

from collections.abc import Sequence
from concurrent.futures import Executor
from itertools import chain

import numpy as np

from fastasc.backend import Device, Precision
from fastasc.data.dataset import Dataset, labels_of
from fastasc.data.files import PathLike
from fastasc.data.folds import clips_to_test
from fastasc.data.layouts import as_dataset
from fastasc.data.wording import some_of, suggestion
from fastasc.errors import InputError
from fastasc.learning.metrics import Report, require_columns
from fastasc.learning.model import Model
from fastasc.learning.model_file import as_model
from fastasc.learning.predictor import Decision, require_decision
from fastasc.plots.canvas import require_free_plot
from fastasc.plots.confusion import draw_confusion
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
) -> Report:
    """Score the model on ``data``: on its test split if it has one, or on one fold's test part.

    ``by`` names columns of the manifest to score by, ``plot`` a file for the confusion matrix, and
    ``report`` an HTML file on which to listen to the clips. They replace a file only with
    ``force``. An ``executor``'s workers share the clips.
    """
    require_decision(decision)
    model_file, model, dataset = model, as_model(model), as_dataset(data)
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
    device = device_to_score(device, threads, sounds, model.front_end, model.predictor)
    job = Job.open(device, threads, precision, channel, progress, executor)
    answers = dict(zip(clips, job.scores(model, sounds), strict=True))
    scored = {clip: scores for clip, scores in answers.items() if scores.confidence is not None}
    bad = {clip: scores.problem for clip, scores in answers.items() if scores.problem}
    silent = [clip for clip in answers if clip not in scored and clip not in bad]
    report_left_out(clips, bad, silent, skip_bad=skip_bad)

    warn_of_known_clips(scored, model.trained_on, model.source_trained_on)
    options = {"model": model_file, "fold": fold, "decision": decision}
    result = Report(
        model.taxonomy,
        tuple(scored),
        truth=model.taxonomy.targets(clip.label for clip in scored),
        predicted=np.array([getattr(scores, decision).argmax() for scores in scored.values()]),
        confidence=np.array([scores.confidence for scores in scored.values()]),
        columns=columns,
        run=run_of("eval", job, dataset, model.recipe, model.seed, **options),
    )
    if plot is not None:
        draw_confusion(plot, result)
    if report is not None:
        write_report(report, job, dataset, result, [[record] for record in model.history])
    return result
