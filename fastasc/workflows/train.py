"""From labelled clips to a model."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from itertools import chain
from pathlib import Path

import numpy as np

from fastasc.backend import Device, Precision
from fastasc.data.dataset import Clip, Dataset, Sounds, Task, is_background, labels_of
from fastasc.data.files import PathLike, as_path, as_paths, find_clips, holds_frames
from fastasc.data.folds import clips_to_train
from fastasc.data.layouts import as_dataset
from fastasc.data.limits import require_seed
from fastasc.data.outputs import require_free
from fastasc.data.taxonomy import Taxonomy
from fastasc.data.wording import some_of
from fastasc.errors import InputError
from fastasc.frontend.backbone import Backbone
from fastasc.frontend.paired import Paired
from fastasc.learning.callbacks import Callback, LearningCurves, ReportProgress
from fastasc.learning.checkpoint import Checkpoint
from fastasc.learning.fit import FittedStage, fit_recipe, total_steps
from fastasc.learning.fit_detector import detector_steps, fit_detector
from fastasc.learning.head import Detector, Head
from fastasc.learning.model import Model
from fastasc.learning.model_file import is_model, save
from fastasc.learning.predictor import NetworkPredictor
from fastasc.learning.recipe import Recipe
from fastasc.learning.relabel import RelabellingPredictor
from fastasc.learning.splits import Split
from fastasc.plots.canvas import require_free_plot
from fastasc.plots.curves import draw_curves
from fastasc.workflows.devices import device_to_train
from fastasc.workflows.job import Job
from fastasc.workflows.progress import Meter, Progress
from fastasc.workflows.recipes import configure
from fastasc.workflows.relabel import fit_relabeller

_FITS: dict[bool, tuple[Callable[..., tuple[list[FittedStage], Head]], Callable[..., int]]] = {
    False: (fit_recipe, total_steps),
    True: (fit_detector, detector_steps),
}
"""How a classifier and a detector are fitted, and how their steps are counted."""


def train(
    data: PathLike | Dataset,
    output: PathLike | None = None,
    *,
    task: Task | None = None,
    background: PathLike | Iterable[PathLike] | None = None,
    fold: int | None = None,
    recipe: PathLike | Recipe = "default",
    backbone: PathLike | Backbone | None = None,
    source: PathLike | Model | None = None,
    taxonomy: PathLike | Taxonomy | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    seed: int = 0,
    settings: Mapping[str, object] | None = None,
    resume: bool = False,
    plot: PathLike | None = None,
    force: bool = False,
    channel: int | None = None,
    skip_bad: bool = False,
    device: Device = "auto",
    threads: int | None = None,
    precision: Precision = "auto",
    progress: Progress | None = None,
) -> Model:
    """Train a model on labelled clips, and save it to ``output`` if that is given.

    ``data`` is a folder, a manifest or a ``Dataset``. With ``fold``, only that fold's training
    clips are used. ``recipe`` is a name, a TOML file or a ``Recipe``, which ``epochs``,
    ``batch_size`` and ``settings`` (as in ``{"bands": 40}``) change. ``source`` is a model whose
    hidden layers the new one takes over. ``plot`` is a file for the learning curves.

    Clips with tags make a tagger, and annotated recordings a detector; ``task`` overrules what the
    data shows. So do isolated clips with a ``background``: recordings without their sounds.

    ``backbone`` is a pretrained model whose embeddings take the place of the recipe's front end: a
    preset's name, or an ONNX file with settings such as ``{"backbone.sample_rate": 16000}``.

    Until the model is saved, a checkpoint lies beside ``output``, from which ``resume`` goes on.
    An earlier model at ``output`` is replaced, and any other file only with ``force``.
    """
    if output is not None:
        output = as_path(
            output, "data and then a path for the model (Dataset.from_arrays takes labels)"
        )
    elif resume:
        raise InputError("To resume, name the output, beside which the checkpoint lies.")
    require_seed(seed)
    dataset = as_dataset(data, task)
    if background is not None:
        dataset, fold = _with_background(dataset, fold, background, task), None
    _require_destinations(output, plot, dataset, (recipe, backbone, source, taxonomy), force=force)
    clips = clips_to_train(dataset, fold)
    recipe, head, pretrained = configure(
        clips,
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
    require_free(output, force=True, inputs=recipe.backbone_files)  # a source may bring one
    if plot is not None and not recipe.network_stages:
        raise InputError("A GMM has no learning curve to draw. Leave out --plot.")
    _warn_of_single_clips(clips)
    _warn_of_background(head)
    checkpoint = output and Checkpoint(output, recipe, pretrained, seed, resume=resume)

    device = device_to_train(device, threads, Sounds(clips), recipe, len(head.taxonomy.labels))
    job = Job.open(device, threads, precision, channel, progress)
    if isinstance(head, Detector):
        examples = job.recordings(recipe.front_end, clips, skip_bad=skip_bad)
    else:
        examples = job.training_examples(recipe, clips, len(clips), skip_bad=skip_bad)
    require_every_class(clips, examples.clips)
    trained_on = frozenset(clip.fingerprint for clip in examples.clips)
    known = pretrained.trained_on if pretrained else frozenset()
    split = Split(np.arange(len(examples.clips))).with_held_out(recipe, examples.clips, known)

    of_embeddings = None
    if isinstance(paired := recipe.source, Paired):
        of_embeddings = fit_relabeller(job, paired, head.taxonomy.labels, examples, seed)

    curves = LearningCurves(0 if plot is None else len(recipe.network_stages))
    with checkpoint.running(examples, head.taxonomy) if checkpoint else nullcontext():
        fit, count = _FITS[isinstance(head, Detector)]
        steps = count(recipe, head, examples, split)
        meter = Meter(progress, "Training", steps, checkpoint.steps if checkpoint else 0)
        callbacks: list[Callback] = [curves, ReportProgress(meter.advance)]
        if checkpoint:
            callbacks.append(checkpoint)
        fitted, head = fit(
            job.backend,
            recipe,
            head,
            examples,
            split,
            seed=seed,
            pretrained=pretrained,
            callbacks=callbacks,
        )
        predictor = fitted[-1].predictor
        if of_embeddings and isinstance(predictor, NetworkPredictor):
            predictor = RelabellingPredictor(predictor.network, of_embeddings)
        model = Model(
            recipe,
            head,
            predictor,
            seed,
            tuple(stage.record for stage in fitted),
            not all(holds_frames(clip.sound) for clip in clips),
            trained_on,
            known,
        )
        if output is not None:
            save(model, output, force=force)
    if plot is not None:
        draw_curves(plot, head.taxonomy, curves.curves)
    return model


def _with_background(
    dataset: Dataset, fold: int | None, paths: PathLike | Iterable[PathLike], task: Task | None
) -> Dataset:
    """The training clips as events, and the recordings that hold none, which may be a class."""
    if task not in (None, "events"):
        raise InputError(f"--background makes a detector. Leave out --task {task}.")
    files = find_clips(as_paths(paths))
    if missing := [file for file in files if not file.is_file()]:
        raise InputError(f"There is no audio at {some_of(missing)}, to be the background.")
    unmarked = {clip.place: clip for clip in (Clip(file, "", events=()) for file in files)}
    events = dataset.for_task("events")
    clips = [
        clip
        for clip in clips_to_train(events, fold)
        if not (clip.is_isolated and clip.place in unmarked)
    ]
    for clip in clips:
        unmarked.pop(clip.place, None)
    return Dataset(dataset.source, (*clips, *unmarked.values()), tables=dataset.tables)


def require_every_class(wanted: Sequence[Clip], left: Sequence[Clip]) -> None:
    """Refuse to go on if a class of the ``wanted`` clips has none ``left`` after reading."""
    if lost := sorted({*labels_of(wanted)} - {*labels_of(left)}):
        raise InputError(
            f"No clip of {some_of(map(repr, lost))} is left to train on: "
            "each is silent or cannot be read. Add clips, or remove the class."
        )


def _require_destinations(
    output: Path | None,
    plot: PathLike | None,
    dataset: Dataset,
    others: Sequence[object],
    *,
    force: bool,
) -> None:
    over_a_model = output is not None and output.is_file() and is_model(output)
    require_free(output, force=over_a_model or force, inputs=chain(others, dataset.files))
    require_free_plot(plot, force=force, inputs=chain(others, dataset.files))
    if output and plot and output.resolve() == Path(plot).resolve():
        raise InputError(f"The model and the plot cannot both be {plot}. Choose another name.")


def _warn_of_single_clips(clips: Sequence[Clip]) -> None:
    counts = Counter(
        label for clip in clips for label in [e.label for e in clip.events or ()] or clip.labels
    )
    if single := sorted(label for label, count in counts.items() if count == 1):
        noun = "event" if clips[0].task == "events" else "clip"
        warnings.warn(
            f"There is only one {noun} of {some_of(map(repr, single))}. Check the spelling, or add "
            f"{noun}s: a class that is learnt from one is seldom recognised.",
            stacklevel=3,
        )


def _warn_of_background(head: Head) -> None:
    if head.task == "label" and any(map(is_background, head.taxonomy.labels)):
        warnings.warn(
            "With a class named background, this may be meant to find sounds in long recordings. "
            "For that, add --task events, and use `fastasc detect`.",
            stacklevel=3,
        )
