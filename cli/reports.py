"""The results of training and scoring, as paragraphs that fit a terminal."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from fastasc.cli.console import fits, fitted_table, table
from fastasc.data.wording import counted, percent
from fastasc.learning.event_metrics import DetectionScore, EventReport
from fastasc.learning.fold_reports import FoldReports
from fastasc.learning.tag_metrics import TagReport

if TYPE_CHECKING:
    from fastasc import CrossValidation, Model, Report

_MOST_EXAMPLES = 5
_MOST_VALUES = 20
_MOST_CONFUSION_COLUMNS = 20
_UNGROUPED = (
    "Each file was taken as a recording of its own. If some were cut from one,\n"
    "this score flatters: name the recording in a manifest's group column."
)


def history(model: Model) -> str:
    """A table of the stages that trained the model."""
    rows = [
        (
            record.name,
            " + ".join(str(len(model.taxonomy.classes(level))) for level in stage.levels),
            record.epochs,
            f"{record.steps:,}",
            f"{record.loss:.3f}",
        )
        for stage, record in zip(model.recipe.stages, model.history, strict=True)
    ]
    return table([("Stage", "Classes", "Epochs", "Steps", "Loss"), *rows])


def evaluation(report: Report | TagReport | EventReport) -> list[str]:
    """The scores by class, the worst mistakes, and last the accuracy or its like."""
    if isinstance(report, EventReport):
        return _events(report)
    if isinstance(report, TagReport):
        return _tags(report)
    return [*_details(report), _summary(report, report.accuracy, counted(report.clips, "clip"))]


def cross_validation(result: CrossValidation | FoldReports[Any]) -> list[str]:
    """``evaluation`` of all folds pooled, with the accuracy of each stage, fold and seed."""
    if isinstance(result, FoldReports):
        return _folds(result)
    headings = ["Stage", "Classes", *(f"Fold {n}" for n in result.folds), "Mean", "By frame"]
    rows = [headings]
    for stage in result.stages:
        shares = *(s.report.accuracy for s in stage.folds), stage.accuracy, stage.frame_accuracy
        classes = max(len(score.report.labels) for score in stage.folds)
        rows.append([stage.name, str(classes), *map(percent, shares)])
    stages = table(rows) if fits(table(rows)) else table([*zip(*rows, strict=True)])
    pooled = result.pooled
    folds = counted(len(result.folds), "given fold" if result.given_folds else "stratified fold")
    caveat = [] if result.given_folds or result.grouped else [_UNGROUPED]
    summary = _summary(pooled, result.accuracy, folds)
    return [*_details(pooled), stages, *caveat, summary, *_seeds(result)]


def _events(report: EventReport) -> list[str]:
    def row(name: str, score: DetectionScore) -> tuple[object, ...]:
        events, rate = score.events, score.events.error_rate
        shares = map(percent, (events.precision, events.recall, events.f1, score.segments.f1))
        errors = "-" if rate is None else f"{rate:.2f}"
        return name, events.marked, *shares, errors, f"{score.false_alarms_per_hour:,.1f}"

    headings = "Class", "Events", "Precision", "Recall", "F1", "By second", "Errors", "False/h"
    rows = [row(*each) for each in (*report.per_class.items(), ("(all)", report.overall))]
    return [
        fitted_table([headings, *rows]),
        f"Event F1 {percent(report.event_f1)}, with starts within {1000 * report.collar:g} ms; "
        f"segment F1 {percent(report.segment_f1)}, by second\n"
        f"{report.overall.false_alarms_per_hour:,.1f} false alarms an hour, in "
        f"{60 * report.hours:,.1f} minutes of {counted(len(report.recordings), 'recording')}",
    ]


def _tags(report: TagReport) -> list[str]:
    rows = [
        (
            label,
            s.clips,
            percent(s.average_precision or 0) if s.clips else "-",
            *map(percent, (s.precision, s.recall, s.f1)),
        )
        for label, s in report.per_class.items()
    ]
    return [
        fitted_table([("Tag", "Clips", "Average precision", "Precision", "Recall", "F1"), *rows]),
        f"Mean average precision {percent(report.mean_average_precision)} on "
        f"{counted(report.clips, 'clip')}; F1 {percent(report.f1)}",
    ]


def _folds(result: FoldReports[Any]) -> list[str]:
    named = [(f"Fold {n}", each) for n, each in zip(result.folds, result.reports, strict=True)]
    if result.later_seeds:
        named += [(f"Seed {each.seed}", each.pooled) for each in (result, *result.later_seeds)]
    headings = [
        name.replace("_", " ").capitalize().replace("f1", "F1") for name in result.pooled.headline
    ]
    rows = [(name, *map(percent, report.headline.values())) for name, report in named]
    by_class, summary = evaluation(result.pooled)
    return [by_class, fitted_table([("", *headings), *rows]), summary]


def _seeds(result: CrossValidation) -> list[str]:
    if not result.later_seeds:
        return []
    spreads = [result.over_seeds(stage) for stage in range(len(result.stages))]
    means = [percent(spread.mean) for spread in spreads]
    points = [f"{100 * (spread.deviation or 0):.1f}" for spread in spreads]
    rows = [
        ("Seed", *(stage.name for stage in result.stages)),
        *((n, *(percent(s.accuracy) for s in each.stages)) for n, each in result.seeds.items()),
        ("Mean", *means),
        ("Deviation", *(f"{each} %" for each in points)),
    ]
    return [
        f"The scores above are those of seed {result.seed}.",
        fitted_table(rows),
        f"Accuracy {means[-1]} over {len(result.seeds)} seeds, "
        f"with a standard deviation of {points[-1]} points",
    ]


def _details(report: Report) -> list[str]:
    columns = (_column(report, name) for name in report.columns)
    return [*_classes(report), *_mistakes(report), *columns]


def _summary(report: Report, accuracy: float, basis: str) -> str:
    groups = f" in {counted(report.groups, 'group')}" if report.groups < report.clips else ""
    lines = [
        f"Accuracy {percent(accuracy)} on {basis}; macro {percent(report.macro_accuracy)}, "
        f"log-loss {report.log_loss:.3f}",
        f"95 % interval {_interval(report)}, from {counted(report.clips, 'clip')}{groups}",
    ]
    for level, share in enumerate(report.level_accuracy[1:], start=1):
        classes = len(report.taxonomy.classes(level))
        lines.append(f"Accuracy {percent(share)} on the {classes} classes of level {level}")
    if report.unknown is not None:
        lines.append(
            f'predict would answer "unknown" for {counted(report.unknown, "clip")} '
            f"({percent(report.unknown / report.clips)}); here each gets a class"
        )
    lines.append(f"Confidence differs from accuracy by {100 * report.calibration_error:.1f} points")
    return "\n".join(lines)


def _classes(report: Report) -> list[str]:
    """A confusion matrix that would wrap is left to --plot and --json."""
    names = [f"{number:>2} {label}" for number, label in enumerate(report.labels, start=1)]
    rows = [
        (name, score.clips, *map(percent, (score.precision, score.recall, score.f1)))
        for name, score in zip(names, report.per_class.values(), strict=True)
    ]
    scores = fitted_table([("   Class", "Clips", "Precision", "Recall", "F1"), *rows])
    if len(names) > _MOST_CONFUSION_COLUMNS:
        return [scores]
    counts = [
        (name, *(count or "." for count in row))
        for name, row in zip(names, report.confusion.tolist(), strict=True)
    ]
    matrix = fitted_table([("   True \\ as", *range(1, len(names) + 1)), *counts])
    return [scores, matrix] if fits(matrix) else [scores]


def _mistakes(report: Report) -> list[str]:
    confused, wrong = report.confused, report.misclassified
    if not wrong:
        return []
    folder = os.path.commonpath([clip.path.absolute().parent for clip in report.scored])
    pairs = [(pair.label, pair.predicted, pair.clips) for pair in confused[:_MOST_EXAMPLES]]
    files = [
        (os.path.relpath(m.path, folder), m.label, m.predicted, percent(m.confidence))
        for m in wrong[:_MOST_EXAMPLES]
    ]
    return [
        fitted_table([("Most confused", "Taken for", "Clips"), *pairs], left=2),
        fitted_table([("Misclassified", "Label", "Taken for", "Confidence"), *files], left=3)
        + _more(len(wrong) - len(files)),
    ]


def _column(report: Report, name: str) -> str:
    parts = sorted(report.by(name).items(), key=lambda item: item[1].accuracy)
    rows = [
        (value or "(empty)", part.clips, percent(part.accuracy), _interval(part))
        for value, part in parts[:_MOST_VALUES]
    ]
    heading = (f"By {name}", "Clips", "Accuracy", "95 % interval")
    return fitted_table([heading, *rows]) + _more(len(parts) - len(rows))


def _interval(report: Report) -> str:
    low, high = report.interval
    return f"{100 * low:.1f} to {percent(high)}"


def _more(count: int) -> str:
    return f"\nand {count:,} more, which --json lists" if count else ""
