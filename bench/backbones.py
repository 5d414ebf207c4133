"""Scores a backbone: on a data set's folds, on five clips a class, degraded, and on strangers.

    python bench/backbones.py DATA BACKBONE [--set KEY=VALUE] [--degraded DATA] [--strangers DATA]

Each fold's model trains on its clean clips. The degraded data set has the same folds, and a column
named condition. Strangers are sounds of other classes. Prints Markdown, in percent.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import click
import numpy as np

import fastasc
from fastasc import Dataset, Report
from fastasc.data.dataset import Clip
from fastasc.data.folds import folds_of

_FEW, _DRAWS = 5, 4
_DATA = click.Path(exists=True, path_type=Path)


def few_of(clips: Sequence[Clip], seed: int) -> Iterator[Clip]:
    rng = np.random.default_rng(seed)
    for label in sorted({clip.label for clip in clips}):
        own = [clip for clip in clips if clip.label == label]
        yield from (own[index] for index in rng.permutation(len(own))[:_FEW])


def hits(report: Report) -> np.ndarray:
    return np.asarray(report.predicted == report.truth)


@click.command(help=__doc__)
@click.argument("data", type=_DATA)
@click.argument("backbone")
@click.option("--set", "pairs", multiple=True)
@click.option("--degraded", type=_DATA)
@click.option("--strangers", type=_DATA)
@click.option("--threads", type=int)
def main(
    data: Path,
    backbone: str,
    pairs: Sequence[str],
    degraded: Path | None,
    strangers: Path | None,
    threads: int | None,
) -> None:
    settings = dict(pair.split("=", 1) for pair in pairs)
    train = partial(fastasc.train, backbone=backbone, settings=settings, threads=threads)
    evaluate = partial(fastasc.evaluate, threads=threads)
    dataset, scores = fastasc.open_dataset(data), defaultdict[str, list[float]](list)
    for fold in folds_of(dataset):
        model, test = train(Dataset(data, fold.train)), Dataset(data, fold.test)
        known = evaluate(model, test)
        scores["Folds"] += [*hits(known)]
        for draw in range(_DRAWS):
            few = Dataset(data, tuple(few_of(fold.train, _DRAWS * fold.number + draw)))
            scores[f"{_FEW} clips a class"] += [*hits(evaluate(train(few), test))]
        if degraded:
            report = evaluate(model, degraded, fold=fold.number)
            for clip, hit in zip(report.scored, hits(report), strict=True):
                scores[clip.columns["condition"]].append(hit)
        if strangers:
            answers = fastasc.predict(model, strangers, threads=threads)
            novelty = np.array([answer.novelty for answer in answers])
            scores["Strangers, AUROC"].append(np.mean(novelty[:, None] > known.novelty))
            scores["Strangers caught"] += list(novelty > 1)
            scores["Known clips lost"] += list(known.novelty > 1)
    click.echo(f"| | {Path(backbone).name} |\n|---|--:|")
    for name, values in scores.items():
        click.echo(f"| {name} | {100 * np.mean(values):.1f} |")


if __name__ == "__main__":
    main()
