"""What the page shows of each kind of result."""

from collections.abc import Sequence
from typing import Any

from fastasc.data.dataset import Dataset
from fastasc.data.wording import counted, percent
from fastasc.learning.metrics import Report
from fastasc.learning.recipe import StageRecord
from fastasc.report.page import Contents, Item, Score
from fastasc.report.table import table_of


def of_labels(report: Report, dataset: Dataset, accuracy: float) -> Contents:
    """``accuracy`` is the one to show, which for a cross-validation is the mean over folds."""
    rows = {clip: row for row, clip in enumerate(dataset.clips)}
    answers = zip(report.scored, report.predicted.tolist(), report.confidence, strict=True)
    items = [
        Item(clip.sound, rows[clip], (clip.label,), (report.labels[best],), float(scores[best]))
        for clip, best, scores in answers
    ]
    low, high = report.interval
    wrong = sum(item.labels != item.answers for item in items)
    groups = f" in {counted(report.groups, 'group')}" * (report.groups < report.clips)
    scores = [
        Score("Accuracy", percent(accuracy), f"95 % interval {100 * low:.1f} to {percent(high)}"),
        Score("Macro accuracy", percent(report.macro_accuracy), "each class counts alike"),
        Score("Mistakes", f"{wrong:,}", f"of {counted(report.clips, 'clip')}{groups}"),
        Score("Log-loss", f"{report.log_loss:.3f}", "lower is better"),
        Score("Calibration error", f"{100 * report.calibration_error:.1f}", "points of confidence"),
    ]
    classes = {
        label: (s.clips, s.precision, s.recall, s.f1) for label, s in report.per_class.items()
    }
    items.sort(key=lambda item: item.confidence or 0)
    headings = ("Clips", "Precision", "Recall", "F1")
    return Contents("label", scores, headings, classes, items, table_of(dataset))


def curves_of(stages: Sequence[Sequence[StageRecord]]) -> list[dict[str, Any]]:
    """For each stage that has any, the loss curves of each time that it was trained."""
    curves = (
        {
            "name": records[0].name,
            "training": [each.training_curve for each in records if each.training_curve],
            "validation": [each.validation_curve for each in records if each.validation_curve],
        }
        for records in stages
    )
    return [stage for stage in curves if stage["training"]]
