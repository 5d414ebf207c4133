"""Scores a model on labelled clips."""

from collections.abc import Sequence
from concurrent.futures import Executor

import numpy as np

from fastasc.backend import Device, Precision
from fastasc.data.dataset import Dataset, labels_of
from fastasc.data.files import PathLike
from fastasc.data.folds import fold_of
from fastasc.data.layouts import as_dataset
from fastasc.data.wording import some_of, suggestion
from fastasc.errors import InputError
from fastasc.learning.judge import Decision, require_decision
from fastasc.learning.metrics import Report, require_columns
from fastasc.learning.model import Model
from fastasc.learning.model_file import as_model
from fastasc.plots.canvas import require_plotting
from fastasc.plots.confusion import draw_confusion
from fastasc.workflows.job import Job, device_for, report_left_out
from fastasc.workflows.leaks import warn_of_known_clips
from fastasc.workflows.progress import Progress


def evaluate(
    model: PathLike | Model,
    data: PathLike | Dataset,
    *,
    fold: int | None = None,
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
) -> Report:
    """Score the model on all of ``data``, or on one fold's test part.

    ``by`` names columns of the manifest to score by, and ``plot`` a file for the confusion matrix.
    An ``executor``'s workers share the clips.
    """
    require_decision(decision)
    if plot is not None:
        require_plotting(plot)
    model = as_model(model)
    dataset = as_dataset(data)
    clips = dataset.clips if fold is None else fold_of(dataset, fold).test
    columns = require_columns(clips, by)
    if unknown := [label for label in labels_of(clips) if label not in model.labels]:
        raise InputError(
            f"The model does not know {some_of(map(repr, unknown))}. "
            f"Its labels are {some_of(map(repr, model.labels))}."
            + suggestion(unknown[0], model.labels)
        )

    sounds = [clip.sound for clip in clips]
    job = Job.open(device_for(sounds, device), threads, precision, channel, progress, executor)
    tallies = dict(zip(clips, job.tallies(model, sounds), strict=True))
    bad = {clip: tally.problem for clip, tally in tallies.items() if tally.problem}
    silent = [clip for clip, tally in tallies.items() if not tally.problem and not tally.frames]
    report_left_out(clips, bad, silent, skip_bad=skip_bad)

    scored = {clip: tally for clip, tally in tallies.items() if tally.frames and not tally.problem}
    warn_of_known_clips(scored, model.trained_on, model.source_trained_on)
    report = Report(
        model.taxonomy,
        tuple(scored),
        truth=model.taxonomy.targets(clip.label for clip in scored),
        predicted=np.array(
            [tally.scores(decision, model.sharpness).argmax() for tally in scored.values()]
        ),
        confidence=np.array(
            [tally.scores("confidence", model.sharpness) for tally in scored.values()]
        ),
        columns=columns,
    )
    if plot is not None:
        draw_confusion(plot, report)
    return report
