"""The command that builds a source corpus."""

from pathlib import Path
from typing import Any

import click

import fastasc
from fastasc.cli import options
from fastasc.cli.console import ProgressBar, fitted_table, printable, show
from fastasc.cli.options import PATH
from fastasc.data.wording import counted, percent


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
