"""Settles what will be trained, and checks it, before any audio is read."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np

from fastasc.backend.protocol import Backend
from fastasc.backend.values import Network, Scores
from fastasc.data.dataset import Clip, labels_of
from fastasc.data.files import PathLike, holds_frames
from fastasc.data.frame_files import open_frames
from fastasc.data.limits import require_count
from fastasc.data.taxonomy import Taxonomy, open_taxonomy
from fastasc.data.wording import some_of
from fastasc.errors import InputError
from fastasc.learning.built_in import TypicalFile, built_in, stable_rate
from fastasc.learning.calibration import fit_sharpness, held_out_splits
from fastasc.learning.examples import Examples
from fastasc.learning.journal import Journal
from fastasc.learning.recipe import Recipe
from fastasc.learning.settings import with_settings
from fastasc.learning.stages import StageRecord, count_steps, run_stages

_FILES_TO_PEEK_AT = 99
_FRAMES_PER_PASS = 2**16
"""Few enough that Ctrl-C is prompt while clips are scored."""


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    taxonomy: Taxonomy
    seed: int
    reads_audio: bool

    @classmethod
    def of(
        cls,
        clips: Sequence[Clip],
        recipe: str | Recipe,
        taxonomy: PathLike | Taxonomy | None,
        settings: Mapping[str, object] | None,
        *,
        epochs: int | None,
        batch_size: int | None,
        seed: int,
    ) -> Self:
        require_count("seed", seed, 0, 2**63 - 1)
        labels = labels_of(clips)
        if len(labels) < 2:
            raise InputError(f"Every clip is labelled {labels[0]!r}. Training needs two classes.")
        if taxonomy is None:
            taxonomy = Taxonomy.flat(labels)
        elif not isinstance(taxonomy, Taxonomy):
            taxonomy = open_taxonomy(taxonomy)
        taxonomy = taxonomy.restricted_to(labels)

        reads_audio = not all(holds_frames(clip.path) for clip in clips)
        npy = None if reads_audio else _typical_file(clips)
        options = {"epochs": epochs, "batch_size": batch_size, "bands": npy and npy.bands}
        chosen = {key: value for key, value in options.items() if value is not None}
        recipe = _settled(recipe, taxonomy.levels, npy, {**chosen, **(settings or {})})
        if recipe.levels > taxonomy.levels:
            raise InputError(
                f"The recipe needs {recipe.levels} levels of classes, and these labels have "
                f"{taxonomy.levels}. Give a --taxonomy that puts them under different parents."
            )
        return cls(recipe, taxonomy, seed, reads_audio)

    def taxonomy_of(self, examples: Examples) -> Taxonomy:
        """Just the labels that these examples teach."""
        labels = {*examples.labels}
        return Taxonomy(tuple(row for row in self.taxonomy.lineages if row[0] in labels))

    def run(
        self,
        backend: Backend,
        examples: Examples,
        advance: Callable[[int], None],
        journal: Journal | None = None,
    ) -> Iterator[tuple[StageRecord, Network]]:
        taxonomy = self.taxonomy_of(examples)
        return run_stages(backend, self.recipe, taxonomy, examples, self.seed, advance, journal)

    def sharpness(
        self,
        backend: Backend,
        examples: Examples,
        advance: Callable[[int], None],
        journal: Journal | None = None,
    ) -> float:
        """What calibrates a network that is trained on these examples, found from them alone."""
        taxonomy, confidence, truth = self.taxonomy_of(examples), [], []
        for train, held_out in self._calibration_splits(examples):
            *_, (_, network) = self.run(backend, train, advance, journal)
            confidence.append(score(backend, network, held_out, advance).confidence)
            truth.append(taxonomy.targets(held_out.labels))
        return fit_sharpness(np.concatenate(confidence), np.concatenate(truth)) if truth else 1.0

    def steps(self, examples: Examples) -> int:
        """Of ``run`` and ``sharpness`` together."""
        parts = [examples, *(train for train, _ in self._calibration_splits(examples))]
        return sum(count_steps(self.recipe, part) for part in parts)

    def _calibration_splits(self, examples: Examples) -> list[tuple[Examples, Examples]]:
        return held_out_splits(examples) if self.recipe.calibrate else []


def score(
    backend: Backend, network: Network, examples: Examples, advance: Callable[[int], None]
) -> Scores:
    """On the host. ``advance`` is told of no steps, but may raise to stop the work."""
    classifier, parts = backend.classifier(network), []
    for frames in examples.in_parts(_FRAMES_PER_PASS):
        scores = classifier.score(frames)
        parts.append((backend.to_host(scores.confidence), backend.to_host(scores.votes)))
        advance(0)
    return Scores(*map(np.concatenate, zip(*parts, strict=True)))


def require_every_class(wanted: Sequence[Clip], left: Sequence[Clip]) -> None:
    if lost := sorted({*labels_of(wanted)} - {*labels_of(left)}):
        raise InputError(
            f"No clip of {some_of(map(repr, lost))} is left to train on: "
            "each is silent or cannot be read. Add clips, or remove the class."
        )


def warn_of_single_clips(clips: Sequence[Clip]) -> None:
    counts = Counter(clip.label for clip in clips)
    if single := sorted(label for label, count in counts.items() if count == 1):
        warnings.warn(
            f"There is only one clip of {some_of(map(repr, single))}. Check the spelling, or add "
            "clips: a class that is learnt from one is seldom recognised.",
            stacklevel=3,
        )


def _settled(
    recipe: str | Recipe, levels: int, npy: TypicalFile | None, settings: dict[str, object]
) -> Recipe:
    base = recipe if isinstance(recipe, Recipe) else built_in(recipe, levels, npy)
    if recipe == "default":
        settings = {"learning_rate": stable_rate(with_settings(base, settings))} | settings
    return with_settings(base, settings)


def _typical_file(clips: Sequence[Clip]) -> TypicalFile | None:
    """From an even sample of the files. Bad ones are reported later, with all the others."""
    files = []
    for clip in clips[:: -(-len(clips) // _FILES_TO_PEEK_AT)]:
        with suppress(InputError, OSError):
            files.append(open_frames(clip.path))
    return TypicalFile.among(files) if files else None
