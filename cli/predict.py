"""The command that labels files."""

from typing import Any

import click

import fastasc
from fastasc.cli import options
from fastasc.cli.console import ProgressBar, complain, printable, show, show_json
from fastasc.cli.options import PATH
from fastasc.workflows.predict import Prediction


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
            show(_line(prediction))

    predictions = fastasc.predict(progress=ProgressBar(), on_result=report, **chosen)
    if any(prediction.problem for prediction in predictions):
        raise click.exceptions.Exit(1)


def _line(result: Prediction) -> str:
    if result.label is None:
        return f"{printable(result.path)}\t(silent)"
    confidence = max(result.probabilities.values())
    return f"{printable(result.path)}\t{printable(result.label)}\t{confidence:.3f}"
