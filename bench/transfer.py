"""Runs both experiments of Mun et al. (2017) in small, to show when transfer pays.

    python bench/transfer.py EVENTS...               six classes of each data set are the target
    python bench/transfer.py EVENTS... --scenes TUT  the scenes are

The source is a corpus of all other events. Prints Markdown: accuracies, and each gain over the
same recipe from scratch, with its standard error over the splits of the classes or over the folds.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import numpy as np
from scipy.stats import sem

import fastasc
from fastasc.cli.options import device_options
from fastasc.data.dataset import Clip, Fold, labels_of
from fastasc.data.groups import groups_of

CLASSES, CLIPS = 6, (2, 8, 32)
TUT_FRONT_END = {"rate": 44100, "n_fft": 2048, "win_length": 1764, "hop_length": 882, "bands": 60}
FOLDER = click.Path(exists=True, path_type=Path)
GMM, CONTROL, FROZEN, FINE_TUNED = "`gmm`", "Mun's control", "`transfer --from`", "Fine-tuned"
DEFAULT, DEFAULT_FROM = "`default`", "`default --from`"
FROM_SCRATCH = {FROZEN: CONTROL, FINE_TUNED: CONTROL, DEFAULT_FROM: DEFAULT}

Systems = dict[str, dict[str, Any]]
"""By name, the options of ``crossval``."""
Result = tuple[str, str, int, float]
"""A system, a column of the table, a split or fold, and an accuracy."""


@dataclass(frozen=True)
class Study:
    events: Sequence[Path]
    seeds: int
    width: int
    seconds: float
    source_epochs: int | None
    device: dict[str, Any]

    def systems(self, exclude: Sequence[str] = (), rate: int = 16000, **front_end: int) -> Systems:
        """Trains a source for Mun's recipe and one for the default."""

        def muns(layers: int, source: fastasc.Model | None = None, **more: float) -> dict[str, Any]:
            settings = {"hidden": (self.width,) * layers, **more}
            return {"recipe": "transfer", "source": source, "settings": settings}

        quick = {"calibrate": False}  # it changes no label
        front_end["sample_rate"] = rate
        with TemporaryDirectory() as corpus:
            design = {"exclude": exclude, "seconds": self.seconds, "sample_rate": rate}
            fastasc.corpus(self.events, corpus, threads=self.device["threads"], **design)
            deep = fastasc.train(
                corpus, epochs=self.source_epochs, **muns(4, **front_end), **self.device
            )
            shallow = fastasc.train(corpus, settings=quick | front_end, **self.device)
        return {
            GMM: {"recipe": "gmm"},
            CONTROL: muns(6),
            FROZEN: muns(2, deep),
            FINE_TUNED: muns(2, deep, source_rate=0.1),
            DEFAULT: {"settings": quick},
            DEFAULT_FROM: {"settings": quick, "source": shallow},
        }

    def on_events(self, splits: int) -> Iterator[Result]:
        for path in self.events:
            data, rng = fastasc.open_dataset(path), np.random.default_rng(0)
            for split in range(splits):
                classes = rng.choice(labels_of(data.clips), CLASSES, replace=False).tolist()
                clips = tuple(clip for clip in data.clips if clip.label in classes)
                systems = self.systems(exclude=classes)
                for seed in range(self.seeds):
                    target = replace(data, clips=clips, given_folds=(*few_clips(clips, rng),))
                    for name, options in systems.items():
                        result = fastasc.crossval(target, seed=seed, **options, **self.device)
                        for count, report in result.folds.items():
                            yield name, f"{path.name}, {count}", split, report.accuracy

    def on_scenes(self, data: Path, epochs: int | None) -> Iterator[Result]:
        systems = self.systems(**TUT_FRONT_END)
        for name in (CONTROL, FROZEN, FINE_TUNED):
            systems[name]["epochs"] = epochs
        for seed in range(self.seeds):
            for name, options in systems.items():
                result = fastasc.crossval(data, seed=seed, **options, **self.device)
                for fold, report in result.folds.items():
                    yield name, data.name, fold, report.accuracy


def few_clips(clips: Sequence[Clip], rng: np.random.Generator) -> Iterator[Fold]:
    """Folds that train on as many clips a class as their number, and test all other groups."""
    groups, labels = groups_of(clips), labels_of(clips)
    rng.shuffle(groups)
    in_order = [[c for group in groups for c in group if c.label == label] for label in labels]
    for count in CLIPS:
        train = [clip for own in in_order for clip in own[:count]]
        test = [clip for group in filter({*train}.isdisjoint, groups) for clip in group]
        if count < min(map(len, in_order)):
            yield Fold(count, tuple(train), tuple(test))


def table(results: Sequence[Result]) -> Iterator[list[str]]:
    runs: dict[tuple[str, str], dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for name, column, part, accuracy in results:
        runs[name, column][part].append(100 * accuracy)
    percent = {key: np.mean([*parts.values()], axis=1) for key, parts in runs.items()}
    names, columns = (dict.fromkeys(keys) for keys in zip(*percent, strict=True))
    yield ["", *columns]
    yield ["---", *["--:"] * len(columns)]
    for name in names:
        yield [name, *(f"{percent[name, column].mean():.1f}" for column in columns)]
        if scratch := FROM_SCRATCH.get(name):
            gains = [percent[name, column] - percent[scratch, column] for column in columns]
            yield ["*gain*", *(f"{gain.mean():+.1f} ± {sem(gain):.1f}" for gain in gains)]


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("events", nargs=-1, required=True, type=FOLDER)
@click.option("--scenes", type=FOLDER, help="TUT 2016, as frames of 60 bands.")
@click.option("--splits", type=click.IntRange(min=2), default=6, help="Of each data set's classes.")
@click.option("--seeds", type=click.IntRange(min=1), default=2)
@click.option("--width", default=512, help="Of the layers of Mun's networks.")
@click.option("--seconds", default=800.0, help="Of each class of the source.")
@click.option("--source-epochs", type=int, help="Of Mun's source, in place of its plateaus.")
@click.option("--scene-epochs", type=int, help="The same for his networks on the scenes.")
@device_options
def main(
    events: Sequence[Path], scenes: Path | None, splits: int, scene_epochs: int | None, **rest: Any
) -> None:
    device = {name: rest.pop(name) for name in ("device", "threads", "precision")}
    study, results = Study(events, device=device, **rest), []
    for result in study.on_scenes(scenes, scene_epochs) if scenes else study.on_events(splits):
        click.echo(result, err=True)
        results.append(result)
    for row in table(results):
        click.echo(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
