"""From labelled clips to a model."""

import os
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from fastasc.backend import Device, Precision
from fastasc.data.dataset import Dataset
from fastasc.data.files import PathLike, as_path
from fastasc.data.folds import fold_of
from fastasc.data.layouts import as_dataset
from fastasc.data.outputs import require_not_an_input
from fastasc.data.taxonomy import Taxonomy
from fastasc.errors import InputError
from fastasc.learning.checkpoint import Checkpoint
from fastasc.learning.journal import Journal
from fastasc.learning.model import Model
from fastasc.learning.model_file import require_destination, save
from fastasc.learning.recipe import Recipe
from fastasc.plots.canvas import require_plotting
from fastasc.plots.curves import draw_curves
from fastasc.workflows.job import Job
from fastasc.workflows.plan import Plan, require_every_class, warn_of_single_clips
from fastasc.workflows.progress import Meter, Progress


def train(
    data: PathLike | Dataset,
    output: PathLike | None = None,
    *,
    fold: int | None = None,
    recipe: PathLike | Recipe = "default",
    source: PathLike | Model | None = None,
    taxonomy: PathLike | Taxonomy | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    seed: int = 0,
    settings: Mapping[str, object] | None = None,
    resume: bool = False,
    plot: PathLike | None = None,
    channel: int | None = None,
    skip_bad: bool = False,
    device: Device = "auto",
    threads: int | None = None,
    precision: Precision = "auto",
    progress: Progress | None = None,
) -> Model:
    """Train on all of ``data``, or on one fold's training part, and save to ``output`` if given.

    A checkpoint lies beside ``output`` until then, from which ``resume`` goes on. ``plot`` is a
    file for the learning curves. ``source`` is a model whose hidden layers the new one takes over.
    """
    _require_destinations(output, plot, resume=resume)
    if output is not None and isinstance(source, str | os.PathLike):
        require_not_an_input(Path(output), [Path(source)])
    dataset = as_dataset(data)
    clips = dataset.clips if fold is None else fold_of(dataset, fold).train
    plan = Plan.of(
        clips, recipe, source, taxonomy, settings, epochs=epochs, batch_size=batch_size, seed=seed
    )
    if plot is not None and not plan.recipe.network_stages:
        raise InputError("A GMM has no learning curve to draw. Leave out --plot.")
    warn_of_single_clips(clips)
    checkpoint = None
    if output:
        checkpoint = Checkpoint(Path(output), plan.recipe, plan.source, seed, resume=resume)

    job = Job.open(device, threads, precision, channel, progress)
    examples = job.examples(plan.recipe.front_end, clips, skip_bad=skip_bad)
    require_every_class(clips, examples.clips)
    fingerprints = frozenset(clip.fingerprint for clip in examples.clips)
    run = plan.on(examples)
    journaling: AbstractContextManager[Journal] = (
        checkpoint.journal(examples, plan.taxonomy, fine_curves=bool(plot))
        if checkpoint
        else nullcontext(Journal(fine_curves=bool(plot)))
    )
    with journaling as journal:
        meter = Meter(progress, "Training", run.steps, journal.steps)
        history, judges = zip(*run.course.run(job.backend, meter.advance, journal), strict=True)
        journal.fine_curves = False  # the runs that calibrate are not drawn
        model = Model(
            plan.recipe,
            plan.taxonomy,
            judges[-1].network,
            seed,
            history,
            plan.reads_audio,
            fingerprints,
            run.sharpness(job.backend, meter.advance, journal),
            judges[-1].mixtures,
            plan.source_trained_on,
        )
        if output is not None:
            save(model, output)
    if plot is not None:
        draw_curves(plot, plan.taxonomy, run.course.schedules, journal.descents)
    return model


def _require_destinations(output: PathLike | None, plot: PathLike | None, *, resume: bool) -> None:
    if output is not None:
        wanted = "data and then a path for the model (Dataset.from_arrays takes labels)"
        require_destination(as_path(output, wanted))
    elif resume:
        raise InputError("To resume, name the output, beside which the checkpoint lies.")
    if plot is not None:
        require_plotting(plot)
    if output and plot and Path(output).resolve() == Path(plot).resolve():
        raise InputError(f"The model and the plot cannot both be {plot}. Choose another name.")
