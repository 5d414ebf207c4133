"""The command that shows the main job."""

import shlex
from pathlib import Path
from typing import Any

import click

import fastasc
from fastasc.cli import options
from fastasc.cli.console import ProgressBar, printable, show
from fastasc.cli.options import PATH
from fastasc.cli.scores import evaluation
from fastasc.cli.train import history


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
