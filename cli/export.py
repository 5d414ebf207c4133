"""The command that writes a model as ONNX."""

from pathlib import Path

import click

import fastasc
from fastasc.cli import options
from fastasc.cli.console import printable, show
from fastasc.cli.options import PATH


@click.command()
@click.argument("model", type=PATH)
@click.option("-o", "--output", type=PATH, required=True, metavar="FILE", help="File to write.")
@options.force_option
def export(model: Path, output: Path, force: bool) -> None:
    """Write a model and its front end as ONNX.

    A mono float32 waveform at the model's rate goes in, and the clip's probabilities come out.
    """
    show(f"Wrote {printable(fastasc.export(model, output, force=force))}.")
