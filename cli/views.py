"""The library's results as text."""

from collections import Counter
from dataclasses import asdict

from fastasc.cli.console import printable, table

from fastasc.data.dataset import labels_of
from fastasc.data.folds import groups_by_label
from fastasc.data.wording import counted
from fastasc.learning.metrics import Report
from fastasc.learning.model import Model
from fastasc.workflows.crossval import CrossValidation
from fastasc.workflows.info import DataSummary, Devices
from fastasc.workflows.predict import Prediction

_WIDEST_CONFUSION = 25
"""Classes. A matrix of more would wrap, and is left to --json."""
_UNGROUPED = (
    "Each file was taken as a recording of its own. If some were cut from one,\n"
    "this score flatters: name the recording in a manifest's group column."
)


def percent(share: float) -> str:
    return f"{100 * share:.1f} %"


def history(model: Model) -> str:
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


def evaluation(report: Report) -> list[str]:
    return [*_classes(report), _verdict(report, report.accuracy, counted(report.clips, "clip"))]


def cross_validation(result: CrossValidation) -> list[str]:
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


def prediction(result: Prediction) -> str:
    if result.label is None:
        return f"{printable(result.path)}\t(silent)"
    confidence = max(result.probabilities.values())
    return f"{printable(result.path)}\t{printable(result.label)}\t{confidence:.3f}"


def devices(found: Devices) -> list[str]:
    rows = [
        ("CPU", found.cpu),
        ("Instruction sets", ", ".join(found.instruction_sets)),
        ("GPU", found.gpu or "none"),
    ]
    return [table(rows, left=2), *filter(None, [found.why_no_gpu])]


def model_summary(model: Model) -> list[str]:
    layers = model.network.layers
    settings = {key: value for key, value in asdict(model.front_end).items() if value is not None}
    if not model.reads_audio:
        settings = {key: settings[key] for key in ("bands", "context", "texture")}
    rows = [
        ("Reads", "audio or .npy frames" if model.reads_audio else ".npy frames"),
        *settings.items(),
        ("Layers", " > ".join(map(str, [layers[0].inputs, *(layer.outputs for layer in layers)]))),
        ("Parameters", f"{model.parameters:,}"),
        ("Trained on", f"{counted(len(model.trained_on), 'clip')}, seed {model.seed}"),
    ]
    levels = model.taxonomy.levels
    headings = ("Label", "Parent", *(f"Level {level}" for level in range(2, levels)))[:levels]
    labels = table([headings, *model.taxonomy.lineages], left=levels)
    return [table(rows, left=2), history(model), labels]


def data_summary(summary: DataSummary) -> list[str]:
    clips = summary.dataset.clips
    rows: list[tuple[object, ...]] = [("Class", "Clips", "Groups", "Seconds")]
    counts = Counter(clip.label for clip in clips)
    groups = groups_by_label(clips)
    seconds = dict.fromkeys(counts, 0.0)
    for clip, duration in summary.seconds.items():
        seconds[clip.label] += duration
    for label in labels_of(clips):
        duration_text = f"{seconds[label]:,.1f}" if seconds[label] else "-"
        rows.append((label, f"{counts[label]:,}", f"{groups[label]:,}", duration_text))
    paragraphs = [table(rows), table([("Format", "Files"), *summary.formats.most_common()])]
    if summary.folds:
        heading = "Given fold" if summary.dataset.given_folds else "Stratified fold"
        folds = [(fold.number, len(fold.train), len(fold.test)) for fold in summary.folds]
        paragraphs.append(table([(heading, "Train", "Test"), *folds]))
    return paragraphs
