"""The command that describes a model, a data set or the devices."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

import fastasc
from fastasc.cli import options
from fastasc.cli.console import complain, show, table
from fastasc.cli.options import PATH
from fastasc.cli.train import history
from fastasc.data.dataset import labels_of
from fastasc.data.folds import groups_by_label
from fastasc.data.wording import counted
from fastasc.learning.model import Model
from fastasc.workflows.info import DataSummary, Devices


@click.command()
@click.argument("subject", metavar="[MODEL | DATA]", type=PATH, required=False)
@options.manifest_options
def info(subject: Path | None, **reading: Any) -> None:
    """Describe a model, a data set, or the devices."""
    if subject and any(reading.values()):
        found = fastasc.info(fastasc.open_dataset(subject, **reading))
    else:
        found = fastasc.info(subject)
    if isinstance(found, Devices):
        show(*_devices(found))
    elif isinstance(found, DataSummary):
        show(*_data_summary(found))
        for problem in found.problems:
            complain("Warning", problem)
    else:
        show(*_model_summary(found))


def _devices(found: Devices) -> list[str]:
    rows = [
        ("CPU", found.cpu),
        ("Instruction sets", ", ".join(found.instruction_sets)),
        ("GPU", found.gpu or "none"),
    ]
    return [table(rows, left=2), *filter(None, [found.why_no_gpu])]


def _model_summary(model: Model) -> list[str]:
    layers = model.network.layers
    settings = {key: value for key, value in asdict(model.front_end).items() if value is not None}
    if not model.reads_audio:
        settings = {key: settings[key] for key in ("bands", "context", "texture")}
    rows = [
        ("Reads", "audio or .npy frames" if model.reads_audio else ".npy frames"),
        *settings.items(),
        ("Layers", " > ".join(map(str, [layers[0].inputs, *(layer.outputs for layer in layers)]))),
        ("Parameters", f"{model.parameters:,}"),
        ("Trained on", f"{counted(len(model.trained_on), 'clip')}, seed {model.seed}"),
    ]
    levels = model.taxonomy.levels
    headings = ("Label", "Parent", *(f"Level {level}" for level in range(2, levels)))[:levels]
    labels = table([headings, *model.taxonomy.lineages], left=levels)
    return [table(rows, left=2), history(model), labels]


def _data_summary(summary: DataSummary) -> list[str]:
    clips = summary.dataset.clips
    rows: list[tuple[object, ...]] = [("Class", "Clips", "Groups", "Seconds")]
    counts = Counter(clip.label for clip in clips)
    groups = groups_by_label(clips)
    seconds = dict.fromkeys(counts, 0.0)
    for clip, duration in summary.seconds.items():
        seconds[clip.label] += duration
    for label in labels_of(clips):
        duration_text = f"{seconds[label]:,.1f}" if seconds[label] else "-"
        rows.append((label, f"{counts[label]:,}", f"{groups[label]:,}", duration_text))
    paragraphs = [table(rows), table([("Format", "Files"), *summary.formats.most_common()])]
    if summary.folds:
        heading = "Given fold" if summary.dataset.given_folds else "Stratified fold"
        folds = [(fold.number, len(fold.train), len(fold.test)) for fold in summary.folds]
        paragraphs.append(table([(heading, "Train", "Test"), *folds]))
    return paragraphs
