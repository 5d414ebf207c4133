"""The command that writes log-mel frames, or a model's features."""

from pathlib import Path
from typing import Any

import click

import fastasc
from fastasc.cli import options
from fastasc.cli.console import ProgressBar, printable, show
from fastasc.cli.options import PATH
from fastasc.data.wording import counted


@click.command()
@click.argument("paths", metavar="PATH...", type=PATH, nargs=-1, required=True)
@click.option("-o", "--output", type=PATH, required=True, metavar="DIR", help="Folder to write to.")
@options.force_option
@click.option("--model", type=PATH, metavar="MODEL", help="Write the outputs of one of its layers.")
@click.option(
    "--layer",
    type=int,
    metavar="N",
    help="From 1; the last gives logits.  [default: the last hidden one]",
)
@click.option("--by-clip", is_flag=True, help="Write one row a file: the mean of the outputs.")
@options.settings_option
@options.channel_option
@options.device_options
@options.scheduler_option
def features(output: Path, **chosen: Any) -> None:
    """Write each file's log-mel frames, or a model's features, as .npy."""
    written = fastasc.features(output=output, progress=ProgressBar(), **chosen)
    show(f"Wrote {counted(len(written), 'file')} under {printable(output)}.")
