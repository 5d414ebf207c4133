"""The command that writes log-mel frames."""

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
@options.settings_option
@options.channel_option
@options.device_options
def features(output: Path, **chosen: Any) -> None:
    """Write each file's log-mel frames as .npy."""
    written = fastasc.features(output=output, progress=ProgressBar(), **chosen)
    show(f"Wrote {counted(len(written), 'file')} under {printable(output)}.")
