"""The commands that score a model or a recipe."""

from typing import Any

import click

import fastasc
from fastasc.cli import options
from fastasc.cli.console import ProgressBar, show, show_json
from fastasc.cli.options import PATH
from fastasc.cli.scores import cross_validation, evaluation

_scoring_options = options.together(
    options.decision_option,
    click.option(
        "--by",
        multiple=True,
        metavar="COLUMN",
        help="Also score each value of a manifest's column, such as device. Repeatable.",
    ),
    click.option(
        "--plot", type=PATH, metavar="FILE", help="Draw the confusion matrix: PNG, SVG or PDF."
    ),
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
