"""Regenerates Tables 1 and 2 of Xu et al. (2016), beside the paper's figures.

    python bench/xu2016.py TUT-acoustic-scenes-2016-development

Prints Markdown. Each cell is the mean over seeds, and the last two columns hold the mean over
folds with its standard deviation over seeds, and the paper's figure.
"""

from pathlib import Path
from typing import Any

import click
import numpy as np

import fastasc
from fastasc.cli.options import device_options

DNN1 = "DNN1, 3 classes by frame"
BASELINE = "DNN baseline"
EQUAL_STEPS = "DNN baseline, as many steps as DNN3"
DNN2 = "DNN2, hierarchical pre-training"
DNN3 = "DNN3, multi-level objective"
PAPER = {DNN1: "90", BASELINE: "75.19", EQUAL_STEPS: "–", DNN2: "77.17", DNN3: "77.86"}


def accuracies(data: fastasc.Dataset, **options: Any) -> dict[str, list[float]]:
    """Each system's accuracy on each fold, for one seed."""
    dnn1, dnn2, dnn3 = fastasc.crossval(
        data, recipe="hierarchical", taxonomy="dcase2016", **options
    ).stages
    (epochs,) = {
        sum(s.record.epochs for s in fold)
        for fold in zip(dnn1.folds, dnn2.folds, dnn3.folds, strict=True)
    }
    (baseline,) = fastasc.crossval(data, recipe="dnn", **options).stages
    (equal_steps,) = fastasc.crossval(data, recipe="dnn", epochs=epochs, **options).stages
    by_clip = {BASELINE: baseline, EQUAL_STEPS: equal_steps, DNN2: dnn2, DNN3: dnn3}
    return {DNN1: [fold.frame_accuracy for fold in dnn1.folds]} | {
        system: [fold.report.accuracy for fold in stage.folds] for system, stage in by_clip.items()
    }


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option("--seeds", type=click.IntRange(min=2), default=3, show_default=True)
@device_options
def main(folder: Path, seeds: int, **device: Any) -> None:
    data, runs = fastasc.open_dataset(folder), []
    for seed in range(seeds):
        runs.append(accuracies(data, seed=seed, **device))
        means = ", ".join(f"{100 * np.mean(folds):.2f}" for folds in runs[-1].values())
        click.echo(f"Seed {seed}: {means}", err=True)

    headings = ["System", *(f"Fold {fold.number}" for fold in data.given_folds), "Mean", "Paper"]
    rows = [headings, ["---", *["---:"] * (len(headings) - 1)]]
    for system, paper in PAPER.items():
        percent = 100 * np.array([run[system] for run in runs])
        by_fold = (f"{fold:.1f}" for fold in percent.mean(axis=0))
        overall = f"{percent.mean():.1f} ± {percent.mean(axis=1).std(ddof=1):.1f}"
        rows.append([system, *by_fold, overall, paper])
    for row in rows:
        click.echo(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
