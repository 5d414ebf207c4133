"""The command that trains a model."""

from pathlib import Path
from typing import Any

import click

import fastasc
from fastasc.cli import options
from fastasc.cli.console import ProgressBar, printable, show, table
from fastasc.cli.options import PATH
from fastasc.data.wording import counted
from fastasc.learning.model import Model


@click.command()
@click.option("-o", "--output", type=PATH, required=True, metavar="MODEL", help="File to write.")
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
    """
    model = fastasc.train(output=output, progress=ProgressBar(), **chosen)
    show(
        history(model),
        f"Wrote {printable(output)}: {len(model.labels)} classes, "
        f"learnt from {counted(len(model.trained_on), 'clip')}.",
    )


def history(model: Model) -> str:
    rows = [
        (
            record.name,
            " + ".join(str(len(model.taxonomy.classes(level))) for level in stage.levels),
            record.epochs,
            f"{record.steps:,}",
            f"{record.loss:.3f}",
        )
        for stage, record in zip(model.recipe.stages, model.history, strict=True)
    ]
    return table([("Stage", "Classes", "Epochs", "Steps", "Loss"), *rows])
