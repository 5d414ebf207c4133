"""The commands that score a model or a recipe."""

from typing import Any

import click

import fastasc
from fastasc.cli import options
from fastasc.cli.console import ProgressBar, percent, show, show_json, table
from fastasc.cli.options import PATH
from fastasc.data.wording import counted
from fastasc.learning.metrics import Report
from fastasc.workflows.crossval import CrossValidation

_WIDEST_CONFUSION = 25
"""Classes. A matrix of more would wrap, and is left to --json."""
_UNGROUPED = (
    "Each file was taken as a recording of its own. If some were cut from one,\n"
    "this score flatters: name the recording in a manifest's group column."
)


@click.command("eval")
@click.argument("model", type=PATH)
@click.option("--fold", type=int, metavar="K", help="Score on this fold's test part.")
@options.decision_option
@options.json_option
@options.data_argument
@options.device_options
def evaluate(as_json: bool, **chosen: Any) -> None:
    """Score a model on labelled clips."""
    report = fastasc.eval(progress=ProgressBar(), **chosen)
    if as_json:
        show_json(report.to_dict())
    else:
        show(*evaluation(report))


@click.command()
@options.recipe_options
@options.decision_option
@options.json_option
@options.data_argument
@options.device_options
def crossval(as_json: bool, **chosen: Any) -> None:
    """Train and score a recipe on every fold.

    Where DATA has no folds, stratified ones are made that keep each group of clips together.
    """
    result = fastasc.crossval(progress=ProgressBar(), **chosen)
    if as_json:
        show_json(result.to_dict())
    else:
        show(*_cross_validation(result))


def evaluation(report: Report) -> list[str]:
    return [*_classes(report), _verdict(report, report.accuracy, counted(report.clips, "clip"))]


def _cross_validation(result: CrossValidation) -> list[str]:
    rows = [
        ["Stage", "Classes", *(f"Fold {number}" for number in result.folds), "Mean", "By frame"]
    ]
    for stage in result.stages:
        shares = *(s.report.accuracy for s in stage.folds), stage.accuracy, stage.frame_accuracy
        classes = max(len(score.report.labels) for score in stage.folds)
        rows.append([stage.name, str(classes), *map(percent, shares)])
    pooled = result.pooled
    folds = counted(len(result.folds), "given fold" if result.given_folds else "stratified fold")
    caveat = [] if result.given_folds or result.grouped else [_UNGROUPED]
    return [*_classes(pooled), table(rows), *caveat, _verdict(pooled, result.accuracy, folds)]


def _verdict(report: Report, accuracy: float, basis: str) -> str:
    return (
        f"Accuracy {percent(accuracy)} on {basis}; macro {percent(report.macro_accuracy)}, "
        f"log-loss {report.log_loss:.3f}\n"
        f"Confidence differs from accuracy by {100 * report.calibration_error:.1f} points"
    )


def _classes(report: Report) -> list[str]:
    names = [f"{number:>2} {label}" for number, label in enumerate(report.labels, start=1)]
    rows = [
        (name, score.clips, *map(percent, (score.precision, score.recall, score.f1)))
        for name, score in zip(names, report.per_class.values(), strict=True)
    ]
    scores = table([("   Class", "Clips", "Precision", "Recall", "F1"), *rows])
    if len(names) > _WIDEST_CONFUSION:
        return [scores]
    counts = [
        (name, *(count or "." for count in row))
        for name, row in zip(names, report.confusion.tolist(), strict=True)
    ]
    return [scores, table([("   True \\ predicted", *range(1, len(names) + 1)), *counts])]
