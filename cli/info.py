"""The command that describes a model, a data set, a recipe or the devices."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from textwrap import fill
from typing import Any

import click

import fastasc
from fastasc.cli import options
from fastasc.cli.console import ProgressBar, notify, printable, show, table
from fastasc.cli.options import PATH
from fastasc.cli.reports import history
from fastasc.data.folds import groups_by_label
from fastasc.data.wording import counted
from fastasc.frontend.backbone import Backbone
from fastasc.learning.head import Sigmoid
from fastasc.learning.model import Model
from fastasc.learning.recipe import Recipe
from fastasc.learning.recipe_file import as_toml
from fastasc.workflows.info import DataSummary, Devices, ModelSummary


@click.command()
@click.argument("subject", metavar="[MODEL | DATA]", type=PATH, required=False)
@click.option("--recipe", metavar="NAME|FILE", help="Print this recipe as TOML, to start from.")
@options.source_option
@options.taxonomy_option
@options.task_option
@options.manifest_options
@options.channel_option
def info(subject: Path | None, **chosen: Any) -> None:
    """Describe a model, a data set, a recipe or the devices.

    Every clip of DATA is read, and all problems are listed. With any, the exit status is 1.
    """
    found = fastasc.info(subject, progress=ProgressBar(), **chosen)
    if isinstance(found, Devices):
        show(*_devices(found))
    elif isinstance(found, Recipe):
        show(as_toml(found).rstrip())
    elif isinstance(found, ModelSummary):
        show(*_model_summary(found))
    else:
        notify("Data", found.dataset.description)
        show(*_data_summary(found))
        for problem in found.problems:
            notify("Problem", problem)
        if found.problems:
            click.get_current_context().exit(1)


def _devices(found: Devices) -> list[str]:
    rows = [
        ("CPU", found.cpu),
        ("Instruction sets", ", ".join(found.instruction_sets)),
        ("GPU", found.gpu or "none"),
        ("Cache", found.cache),
    ]
    return [table(rows, left=2), *filter(None, [found.why_no_gpu])]


def _model_summary(summary: ModelSummary) -> list[str]:
    model = summary.model
    settings = {key: value for key, value in asdict(model.front_end).items() if value is not None}
    if not model.reads_audio:
        settings = {
            k: settings[k] for k in ("bands", "cepstra", "context", "texture") if k in settings
        }
    macs = f"{summary.macs_per_row:,} a row"
    if summary.macs_per_second is not None:
        macs = f"{summary.macs_per_second:,} a second of audio, {macs}"
    reads = "audio" if model.task == "events" else "audio or .npy frames"
    label = 'one label, or "unknown"' if model.has_novelty else "one label"
    if model.recipe.backbone or isinstance(model.front_end, Backbone):
        macs += ", besides the backbone's"
    rows = [
        ("Answers with", {"label": label, "tags": "tags", "events": "events"}[model.task]),
        ("Reads", reads if model.reads_audio else ".npy frames"),
        *_structure(model),
        ("Parameters", f"{model.parameters:,}"),
        ("Bytes", f"{summary.parameter_bytes:,} as float32, {summary.file_bytes:,} on disk"),
        ("Multiply-accumulates", macs),
        ("Trained on", f"{counted(len(model.trained_on), 'clip')}, seed {model.seed}"),
    ]
    front_end = table([("Front end", "Value"), *settings.items()])
    levels = model.taxonomy.levels
    headings = ("Label", "Parent", *(f"Level {level}" for level in range(2, levels)))[:levels]
    labels = [headings, *model.taxonomy.lineages]
    if isinstance(model.head, Sigmoid):
        thresholds = ("Threshold", *map(str, model.head.thresholds))
        labels = [(*line, threshold) for line, threshold in zip(labels, thresholds, strict=True)]
    return [table(rows, left=2), front_end, history(model), table(labels, left=levels)]


def _structure(model: Model) -> Iterator[tuple[str, str]]:
    if model.network:
        layers = model.network.layers
        widths = layers[0].inputs, *(layer.outputs for layer in layers)
        yield "Layers", " > ".join(map(str, widths))
    if kept := model.recipe.source_layers:
        clips = counted(len(model.source_trained_on), "clip")
        yield "From a source", f"{counted(kept, 'layer')}, learnt from {clips}"
    if backbone := model.recipe.backbone:
        yield "Relabels by", f"{backbone.backbone}, SHA-256 {backbone.sha256}"
    if model.mixtures:
        components, dims = model.mixtures.components, model.mixtures.dims
        yield "Mixtures", f"{counted(components, 'Gaussian')} a class, of {counted(dims, 'value')}"


def _data_summary(summary: DataSummary) -> list[str]:
    clips = summary.dataset.clips
    counts, groups = Counter(label for c in clips for label in c.labels), groups_by_label(clips)
    if timed := summary.dataset.task == "events":
        counts = Counter(event.label for clip in clips for event in clip.events or ())
    classes = [
        (label, f"{counts[label]:,}", f"{groups[label]:,}", f"{seconds:,.1f}" if seconds else "-")
        for label, seconds in summary.seconds.items()
    ]
    paragraphs = [table([("Class", "Events" if timed else "Clips", "Groups", "Seconds"), *classes])]
    if formats := [(name, f"{files:,}") for name, files in summary.formats.most_common()]:
        paragraphs.append(table([("Format", "Files"), *formats]))
    if summary.folds:
        heading = "Given fold" if summary.dataset.given_folds else "Stratified fold"
        folds = [(f.number, f"{len(f.train):,}", f"{len(f.test):,}") for f in summary.folds]
        paragraphs.append(table([(heading, "Train", "Test"), *folds]))
    if headings := dict.fromkeys(heading for clip in clips for heading in clip.columns):
        paragraphs.append(fill(printable(f"Columns: {', '.join(headings)}")))
    problems = counted(len(summary.problems), "problem") if summary.problems else "no problems"
    return [*paragraphs, f"{counted(len(clips), 'clip')}, {problems}."]
