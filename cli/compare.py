"""The command that compares two results."""

from pathlib import Path

import click

import fastasc
from fastasc.cli.console import fitted_table, printable, show, show_json
from fastasc.cli.options import PATH, json_option
from fastasc.data.wording import counted, percent
from fastasc.learning.paired_test import Difference
from fastasc.workflows.compare import METRICS, Comparison

_MOST_CLASSES = 10


@click.command()
@click.argument("a", type=PATH, metavar="A.json")
@click.argument("b", type=PATH, metavar="B.json")
@json_option
def compare(a: Path, b: Path, as_json: bool) -> None:
    """Test whether two results differ by more than chance.

    Each is the --json of eval or crossval, on the same clips.
    """
    comparison = fastasc.compare(a, b)
    if as_json:
        show_json(comparison.to_dict())
    else:
        show(*_classes(comparison), _summary(comparison), printable(comparison.verdict))


def _classes(comparison: Comparison) -> list[str]:
    rows = [
        (label, percent(f1.a), percent(f1.b), _points(f1.difference), _beyond_chance(f1))
        for label, f1 in comparison.classes.items()
    ]
    headings = ("Class that moved", "F1 of A", "F1 of B", "Points", "More than chance")
    rest = len(rows) - _MOST_CLASSES
    more = f"\nand {rest:,} more, which --json lists" if rest > 0 else ""
    return [fitted_table([headings, *rows[:_MOST_CLASSES]]) + more] if rows else []


def _summary(comparison: Comparison) -> str:
    metric, (low, high) = METRICS[comparison.metric], comparison.interval
    noun = "recording" if comparison.metric == "event_f1" else "clip"
    groups = f" in {counted(comparison.groups, 'group')}" * (comparison.groups < comparison.clips)
    return (
        f"{metric[0].upper()}{metric[1:]} {percent(comparison.a)} for A and "
        f"{percent(comparison.b)} for B, on {counted(comparison.clips, noun)}{groups}\n"
        f"B does better on {counted(comparison.better, noun)}, "
        f"and worse on {comparison.worse:,}\n"
        f"Difference {_points(comparison.difference)} points, "
        f"95 % interval {_points(low)} to {_points(high)}"
    )


def _points(difference: float) -> str:
    return f"{100 * difference:+.1f}"


def _beyond_chance(difference: Difference) -> str:
    return "yes" if difference.significant else "no"
