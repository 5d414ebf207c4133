"""Settles what will be trained, and checks it, before any audio is read."""

import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fastasc.backend.protocol import Backend
from fastasc.data.dataset import Clip, labels_of
from fastasc.data.files import PathLike, holds_frames
from fastasc.data.frame_files import open_frames
from fastasc.data.limits import require_seed
from fastasc.data.taxonomy import Taxonomy, as_taxonomy
from fastasc.data.wording import some_of
from fastasc.errors import InputError
from fastasc.learning.built_in import TypicalFile
from fastasc.learning.calibration import fit_sharpness
from fastasc.learning.examples import Examples
from fastasc.learning.journal import Journal
from fastasc.learning.model import Model
from fastasc.learning.model_file import as_model
from fastasc.learning.recipe import Recipe
from fastasc.learning.scoring import score
from fastasc.learning.settings import require_settings
from fastasc.learning.source import Source
from fastasc.learning.splits import calibration_splits
from fastasc.learning.stages import Course
from fastasc.workflows.job import require_readable
from fastasc.workflows.recipes import settle

_FILES_TO_PEEK_AT = 99


@dataclass(frozen=True, eq=False)
class Run:
    """The course that makes a model, and those that calibrate it from the same examples."""

    course: Course
    rehearsals: Sequence[tuple[Course, Examples]]
    """Each with the examples that it leaves out."""

    @property
    def steps(self) -> int:
        return self.course.steps + sum(course.steps for course, _ in self.rehearsals)

    def with_seed(self, seed: int) -> "Run":
        """No split depends on it."""
        rehearsals = [(replace(course, seed=seed), held) for course, held in self.rehearsals]
        return Run(replace(self.course, seed=seed), rehearsals)

    def sharpness(
        self, backend: Backend, advance: Callable[[int], None], journal: Journal | None = None
    ) -> float:
        confidence, truth = [], []
        for course, held_out in self.rehearsals:
            *_, (_, judge) = course.run(backend, advance, journal)
            confidence.append(score(backend, judge, held_out, advance).confidence)
            truth.append(course.taxonomy.targets(held_out.labels))
        return fit_sharpness(np.concatenate(confidence), np.concatenate(truth)) if truth else 1.0


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    source: Source | None
    taxonomy: Taxonomy
    seed: int
    reads_audio: bool

    @classmethod
    def of(
        cls,
        clips: Sequence[Clip],
        recipe: PathLike | Recipe,
        source: PathLike | Model | None,
        taxonomy: PathLike | Taxonomy | None,
        settings: Mapping[str, object] | None,
        *,
        epochs: int | None,
        batch_size: int | None,
        seed: int,
    ) -> Self:
        require_seed(seed)
        require_settings(settings := settings or {})
        labels = labels_of(clips)
        if len(labels) < 2:
            raise InputError(f"Every clip is labelled {labels[0]!r}. Training needs two classes.")
        taxonomy = Taxonomy.flat(labels) if taxonomy is None else as_taxonomy(taxonomy)
        taxonomy = taxonomy.restricted_to(labels)

        model = None if source is None else as_model(source)
        if model:
            require_readable(model, [clip.sound for clip in clips])
        reads_audio = not all(holds_frames(clip.sound) for clip in clips)
        typical = None if reads_audio else _typical_file(clips)
        options = {"epochs": epochs, "batch_size": batch_size, "bands": typical and typical.bands}
        chosen = {key: value for key, value in options.items() if value is not None}
        recipe, kept = settle(recipe, model, {**chosen, **settings}, taxonomy.levels, typical)
        recipe.require_size(len(labels), kept.widths if kept else ())
        if recipe.levels > taxonomy.levels:
            raise InputError(
                f"The recipe needs {recipe.levels} levels of classes, and these labels have "
                f"{taxonomy.levels}. Give a --taxonomy that puts them under different parents."
            )
        return cls(recipe, kept, taxonomy, seed, reads_audio)

    @property
    def source_trained_on(self) -> frozenset[int]:
        return self.source.trained_on if self.source else frozenset()

    def on(self, examples: Examples) -> Run:
        """For just the labels that these examples teach."""
        labels, known = {*examples.labels}, self.source_trained_on
        taxonomy = Taxonomy(tuple(row for row in self.taxonomy.lineages if row[0] in labels))

        def course(part: Examples) -> Course:
            return Course.of(self.recipe, taxonomy, part, self.seed, self.source)

        splits = calibration_splits(examples, known) if self.recipe.calibrate else []
        if self.recipe.calibrate and not splits and known and calibration_splits(examples):
            warnings.warn(
                "The source model was trained on these clips too, so none can be held out, and "
                "confidence is not calibrated. Train the source on other clips.",
                stacklevel=3,
            )
        return Run(course(examples), [(course(train), held_out) for train, held_out in splits])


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


def _typical_file(clips: Sequence[Clip]) -> TypicalFile | None:
    """From an even sample of the files. Bad ones are reported later, with all the others."""
    files = []
    for clip in clips[:: -(-len(clips) // _FILES_TO_PEEK_AT)]:
        with suppress(InputError, OSError):
            files.append(open_frames(clip.sound))
    return TypicalFile.among(files) if files else None
