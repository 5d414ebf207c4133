"""The verbs as commands."""

import shlex
from pathlib import Path
from typing import Any

import click
from fastasc.cli import options, views
from fastasc.cli.console import ProgressBar, complain, printable, show, show_json
from fastasc.cli.options import PATH

import fastasc
from fastasc.data.wording import counted
from fastasc.workflows.info import DataSummary, Devices


@click.command()
@click.argument("folder", metavar="[DIR]", type=PATH, default="demo")
@options.device_options
def demo(folder: Path, **chosen: Any) -> None:
    """Train and score a classifier on synthetic scenes.

    The scenes and the model are left in DIR, ./demo by default.
    """
    result = fastasc.demo(folder, progress=ProgressBar(), **chosen)
    data, model, clips = (
        printable(shlex.quote(str(folder / name))) for name in ("", "model.npz", "audio/park")
    )
    show(
        "Trained on synthetic scenes, and tested on other recordings of them.\n"
        "The scores show that fastasc works, not how it does on real sound.",
        views.history(result.model),
        *views.evaluation(result.report),
        "Try next:\n"
        f"  fastasc predict {model} {clips}\n"
        f"  fastasc crossval {data}\n"
        f"  fastasc info {data}",
    )


@click.command()
@click.option("-o", "--output", type=PATH, required=True, metavar="MODEL", help="File to write.")
@click.option("--fold", type=int, metavar="K", help="Train on this fold's training part.")
@options.recipe_options
@options.data_argument
@options.device_options
def train(output: Path, **chosen: Any) -> None:
    """Train a model on labelled clips.

    DATA is a folder per class, a manifest (CSV or TSV), a folder that holds one, or a DCASE folder.
    """
    model = fastasc.train(output=output, progress=ProgressBar(), **chosen)
    show(
        views.history(model),
        f"Wrote {printable(output)}: {len(model.labels)} classes, "
        f"learnt from {counted(len(model.trained_on), 'clip')}.",
    )


@click.command("eval")
@click.argument("model", type=PATH)
@click.option("--fold", type=int, metavar="K", help="Score on this fold's test part.")
@options.decision_option
@options.json_option
@options.data_argument
@options.device_options
def evaluate(as_json: bool, **chosen: Any) -> None:
    """Score a model on labelled clips."""
    report = fastasc.eval(progress=ProgressBar(), **chosen)
    if as_json:
        show_json(report.to_dict())
    else:
        show(*views.evaluation(report))


@click.command()
@options.recipe_options
@options.decision_option
@options.json_option
@options.data_argument
@options.device_options
def crossval(as_json: bool, **chosen: Any) -> None:
    """Train and score a recipe on every fold.

    Where DATA has no folds, stratified ones are made that keep each group of clips together.
    """
    result = fastasc.crossval(progress=ProgressBar(), **chosen)
    if as_json:
        show_json(result.to_dict())
    else:
        show(*views.cross_validation(result))


@click.command()
@click.argument("model", type=PATH)
@click.argument("paths", metavar="PATH...", type=PATH, nargs=-1, required=True)
@click.option(
    "--unknown-below",
    type=click.FloatRange(0, 1, max_open=True),
    default=0.0,
    metavar="P",
    help='Answer "unknown" if no label has this probability.',
)
@options.decision_option
@options.json_option
@options.channel_option
@options.device_options
def predict(as_json: bool, **chosen: Any) -> None:
    """Label files, or all the files under folders.

    Prints a line a file: its path, its label and the label's probability.
    """

    def report(prediction: fastasc.Prediction) -> None:
        if prediction.problem:
            complain("Error", f"{prediction.path}: {prediction.problem}")
        elif as_json:
            show_json(prediction.to_dict())
        else:
            show(views.prediction(prediction))

    predictions = fastasc.predict(progress=ProgressBar(), on_result=report, **chosen)
    if any(prediction.problem for prediction in predictions):
        raise click.exceptions.Exit(1)


@click.command()
@click.argument("paths", metavar="PATH...", type=PATH, nargs=-1, required=True)
@click.option("-o", "--output", type=PATH, required=True, metavar="DIR", help="Folder to write to.")
@options.settings_option
@options.channel_option
@options.device_options
def features(output: Path, **chosen: Any) -> None:
    """Write each file's log-mel frames as .npy."""
    written = fastasc.features(output=output, progress=ProgressBar(), **chosen)
    show(f"Wrote {counted(len(written), 'file')} under {printable(output)}.")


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
        show(*views.devices(found))
    elif isinstance(found, DataSummary):
        show(*views.data_summary(found))
        for problem in found.problems:
            complain("Warning", problem)
    else:
        show(*views.model_summary(found))
