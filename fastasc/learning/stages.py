"""Runs a recipe's stages on labelled clips, on any backend."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from fastasc.backend.protocol import Backend
from fastasc.backend.values import Network
from fastasc.data.taxonomy import Taxonomy
from fastasc.learning.calibration import LEAST_PROBABILITY
from fastasc.learning.examples import Examples
from fastasc.learning.gmm_stage import fit_gmm
from fastasc.learning.journal import Journal
from fastasc.learning.judge import Judge
from fastasc.learning.lessons import Lesson, learn
from fastasc.learning.recipe import Recipe, Stage, StageRecord
from fastasc.learning.schedule import Schedule, stops_early
from fastasc.learning.scoring import score
from fastasc.learning.source import Source
from fastasc.learning.splits import Split, validation_split
from fastasc.learning.weights import Weights


@dataclass(frozen=True, eq=False)
class Course:
    """A recipe's stages on some examples."""

    recipe: Recipe
    taxonomy: Taxonomy
    examples: Examples
    seed: int
    source: Source | None
    validation: Split | None
    """For the stages that stop early."""

    @classmethod
    def of(
        cls,
        recipe: Recipe,
        taxonomy: Taxonomy,
        examples: Examples,
        seed: int,
        source: Source | None = None,
    ) -> Self:
        validation = None
        if any(map(stops_early, recipe.network_stages)):
            validation = validation_split(examples, source.trained_on if source else frozenset())
        return cls(recipe, taxonomy, examples, seed, source, validation)

    @property
    def schedules(self) -> list[Schedule]:
        stages = self.recipe.network_stages
        return [Schedule(stage, self._parts(stage)[0].frames.total) for stage in stages]

    @property
    def steps(self) -> int:
        """At most. A step of a GMM is an iteration for one class."""
        iterations = self.recipe.gmm.epochs if self.recipe.gmm else 0
        return sum(each.steps for each in self.schedules) + iterations * len(self.taxonomy.labels)

    def run(
        self, backend: Backend, advance: Callable[[int], None], journal: Journal | None = None
    ) -> Iterator[tuple[StageRecord, Judge]]:
        """After each stage, its record and what it has learnt, with the finest of its heads.

        ``advance`` is told of steps as they are taken, and may raise to stop the run.
        """
        lessons = [self._lesson(backend, stage, advance) for stage in self.recipe.network_stages]
        network = None
        if lessons:
            weights = self._first_weights()
            learnt = learn(backend, lessons, weights, self.seed, advance, journal or Journal())
            for lesson, (record, network) in zip(lessons, learnt, strict=True):
                network = _with_equal_priors(network, lesson)
                yield record, Judge(network)
        if gmm := self.recipe.gmm:
            rng = np.random.default_rng([self.seed, len(self.recipe.stages) - 1])
            targets = self.taxonomy.targets(self.examples.labels)
            mixtures, loss = fit_gmm(backend, gmm, network, self.examples, targets, rng, advance)
            record = StageRecord(gmm.name, gmm.epochs, gmm.epochs * mixtures.classes, loss)
            yield record, Judge(network, mixtures)

    def _lesson(self, backend: Backend, stage: Stage, advance: Callable[[int], None]) -> Lesson:
        examples, held_out = self._parts(stage)
        return Lesson(
            stage,
            self.taxonomy,
            examples.frames,
            self.taxonomy.targets(examples.labels),
            source_widths=self.source.widths if self.source else (),
            own_rate=1 - self._source_share,
            jitter=np.float32(stage.gain) * self.recipe.front_end.decibel if stage.gain else None,
            validate=partial(self._loss, backend, stage, held_out, advance) if held_out else None,
        )

    def _parts(self, stage: Stage) -> tuple[Examples, Examples | None]:
        """What the stage learns from, and what validates it."""
        return self.validation if self.validation and stops_early(stage) else (self.examples, None)

    @property
    def _source_share(self) -> float:
        clips = (self.source and self.recipe.source_clips) or 0
        return clips / (clips + len(self.examples.clips))

    def _first_weights(self) -> Weights:
        front_end, stages, source = self.recipe.front_end, self.recipe.network_stages, self.source
        if source and (self.recipe.source_clips is None or stages[0].frozen_layers(1)):
            return source.weights
        jitters = [np.float32(stage.gain) * front_end.decibel for stage in stages]
        noise = np.hypot(np.max(jitters, axis=0), front_end.resolution)
        mean, scale = self.examples.normaliser(noise)
        if source:
            return source.renormalised(mean, scale, self._source_share)
        return Weights(mean, scale, front_end.context, hidden=(), heads={})

    def _loss(
        self,
        backend: Backend,
        stage: Stage,
        held_out: Examples,
        advance: Callable[[int], None],
        finest: Network,
    ) -> float:
        """The log-loss of the clips, on the stage's finest level."""
        confidence = score(backend, Judge(finest), held_out, advance).confidence
        truth = self.taxonomy.targets(held_out.labels, stage.levels[0])
        likelihood = confidence[np.arange(len(truth)), truth]
        return float(-np.log(likelihood.clip(LEAST_PROBABILITY)).mean())


def _with_equal_priors(network: Network, lesson: Lesson) -> Network:
    """Divide the posteriors by the classes' shares of the training frames.

    Else a class with few or short clips would seldom win. With equal shares nothing changes.
    """
    *hidden, head = network.layers
    frames_by_class = np.bincount(lesson.targets(lesson.stage.levels[0]), lesson.frames.lengths)
    log_prior = np.log(frames_by_class / frames_by_class.mean()).astype(np.float32)
    return replace(network, layers=(*hidden, replace(head, bias=head.bias - log_prior)))
