"""The ``features`` command, which starts sooner without the imports of the others."""

from pathlib import Path
from typing import Any

import click

import fastasc
from fastasc.cli import options
from fastasc.cli.console import ProgressBar, notify, printable, show
from fastasc.cli.options import PATH
from fastasc.data.files import find_clips, holds_frames
from fastasc.data.wording import counted, some_of


@click.command()
@click.argument("paths", metavar="PATH...", type=PATH, nargs=-1, required=True)
@click.option("-o", "--output", type=PATH, required=True, metavar="DIR", help="Folder to write to.")
@options.force_option
@options.backbone_option(textures=False)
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
def features(paths: tuple[Path, ...], output: Path, **chosen: Any) -> None:
    """Write each file's log-mel frames, embeddings or model features as .npy."""
    if any(path.is_dir() for path in paths):
        count = sum(bool(chosen["model"]) or not holds_frames(clip) for clip in find_clips(paths))
        notify("Data", f"{some_of(paths)}: {counted(count, 'file')}, at any depth.")
    written = fastasc.features(paths, output, progress=ProgressBar(), **chosen)
    show(f"Wrote {counted(len(written), 'file')} under {printable(output)}.")
