"""The commands that call one function and print its result."""

import shlex
from pathlib import Path
from typing import Any

import click

import fastasc
from fastasc.cli import options
from fastasc.cli.console import ProgressBar, fitted_table, notify, printable, show, show_json
from fastasc.cli.options import PATH
from fastasc.cli.reports import cross_validation, evaluation, history
from fastasc.data.wording import counted, percent
from fastasc.learning.event_metrics import COLLAR


@click.command()
@click.argument("folder", metavar="[DIR]", type=PATH, default="demo")
@options.force_option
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
        history(result.model),
        *evaluation(result.report),
        "Try next:\n"
        f"  fastasc predict {model} {clips}\n"
        f"  fastasc crossval {data}\n"
        f"  fastasc info {data}",
    )


@click.command()
@click.option("-o", "--output", type=PATH, required=True, metavar="MODEL", help="File to write.")
@click.option(
    "--background",
    type=PATH,
    metavar="DIR",
    help="Make a detector of isolated clips, given recordings without them.",
)
@click.option("--fold", type=int, metavar="K", help="Train on this fold's training part.")
@click.option("--resume", is_flag=True, help="Go on from the checkpoint of a run that stopped.")
@click.option(
    "--plot", type=PATH, metavar="FILE", help="Draw the learning curves: PNG, SVG or PDF."
)
@options.force_option
@options.recipe_options
@options.data_argument
@options.device_options
def train(output: Path, **chosen: Any) -> None:
    """Train a model on labelled clips.

    DATA is a folder per class, a manifest (CSV or TSV), a folder that holds one, or a DCASE folder.
    Annotated recordings make a detector, and clips with several labels a tagger.
    """
    model = fastasc.train(output=output, progress=ProgressBar(), **chosen)
    kind = {"label": "", "tags": "a tagger of ", "events": "a detector of "}[model.task]
    classes = f"{kind}{len(model.labels)} {'class' if len(model.labels) == 1 else 'classes'}"
    if model.recipe.novelty and not model.has_novelty:
        notify(
            "Note",
            'This model will not answer "unknown". That needs a hidden layer, and calibration '
            "on held-out clips, so at least two recordings of a class.",
        )
    show(
        history(model),
        f"Wrote {printable(output)}: {classes}, "
        f"learnt from {counted(len(model.trained_on), 'clip')}.",
    )


_scoring_options = options.together(
    options.decision_option,
    click.option(
        "--collar",
        type=click.FloatRange(min=0),
        default=COLLAR,
        metavar="SECONDS",
        help="How far from a marked event's start a detection may start.",
    ),
    click.option(
        "--by",
        multiple=True,
        metavar="COLUMN",
        help="Also score each value of a manifest's column, such as device. Repeatable.",
    ),
    click.option(
        "--plot", type=PATH, metavar="FILE", help="Draw the confusion matrix: PNG, SVG or PDF."
    ),
    options.report_option,
    options.json_option,
    options.data_argument,
    options.device_options,
    options.scheduler_option,
)


@click.command("eval")
@click.argument("model", type=PATH)
@click.option("--fold", type=int, metavar="K", help="Score on this fold's test part.")
@options.force_option
@_scoring_options
def evaluate(as_json: bool, **chosen: Any) -> None:
    """Score a model on labelled clips."""
    report = fastasc.eval(progress=ProgressBar(), **chosen)
    if as_json:
        show_json(report.to_dict())
    else:
        show(*evaluation(report))


@click.command()
@options.recipe_options
@options.seeds_option
@options.force_option
@_scoring_options
def crossval(as_json: bool, **chosen: Any) -> None:
    """Train and score a recipe on every fold.

    Where DATA has no folds, stratified ones are made that keep each group of clips together.
    """
    result = fastasc.crossval(progress=ProgressBar(), **chosen)
    if as_json:
        show_json(result.to_dict())
    else:
        show(*cross_validation(result))


@click.command()
@click.argument("data", metavar="DATA...", type=PATH, nargs=-1, required=True)
@click.option("-o", "--output", type=PATH, required=True, metavar="DIR", help="A new folder.")
@options.force_option
@click.option(
    "--classes",
    type=PATH,
    metavar="FILE",
    help="A table of label and the class that it joins. No class excludes it.",
)
@click.option("--exclude", multiple=True, metavar="LABEL", help="Leave it out. Repeatable.")
@click.option("--seconds", type=float, default=800.0, metavar="S", help="Of each class.")
@click.option(
    "--rooms",
    type=PATH,
    multiple=True,
    help="Impulse responses, or a folder of them.  [default: simulated offices]",
)
@click.option(
    "--speed",
    "speeds",
    type=float,
    multiple=True,
    metavar="FACTOR",
    help="Add each class at this speed, such as 1.25, as a new class. Repeatable.",
)
@click.option("--sample-rate", type=int, default=16000, metavar="HZ", help="Of the files written.")
@options.seed_option
@options.reading_options
@options.threads_option
def corpus(data: tuple[Path, ...], output: Path, **chosen: Any) -> None:
    """Merge data sets into one with classes of equal length.

    Long classes are cut at random, and short ones are filled with copies in rooms.
    """
    datasets = options.open_datasets(data, chosen)
    made = fastasc.corpus(datasets, output, progress=ProgressBar(), **chosen)
    rows = [
        (c.label, c.files, c.groups, f"{c.seconds:.1f}", percent(c.copied_seconds / c.seconds))
        for c in made
    ]
    files = counted(sum(c.files for c in made), "file")
    minutes = sum(c.seconds for c in made) / 60
    show(
        fitted_table([("Class", "Files", "Groups", "Seconds", "Copies"), *rows]),
        f"Wrote {files}, {minutes:,.1f} minutes in all, under {printable(output)}.",
    )


@click.command()
@click.argument("model", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, metavar="FILE", help="File to write.")
@options.force_option
def export(model: Path, output: Path, force: bool) -> None:
    """Write a model and its front end as ONNX.

    A mono float32 waveform at the model's rate goes in, and the clip's probabilities come out.
    """
    show(f"Wrote {printable(fastasc.export(model, output, force=force))}.")
