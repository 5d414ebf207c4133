"""Stages of SGD on labelled rows, whatever those describe. Each starts from the one before."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.protocol import Backend
from fastasc.backend.training import Training
from fastasc.backend.values import Clips, Floats, Network
from fastasc.data.taxonomy import Taxonomy
from fastasc.learning.descent import descend, mean_loss
from fastasc.learning.journal import Journal
from fastasc.learning.recipe import Stage, StageRecord
from fastasc.learning.schedule import Schedule
from fastasc.learning.weights import Weights


@dataclass(frozen=True, eq=False)
class Lesson:
    """A stage, and what it learns from."""

    stage: Stage
    taxonomy: Taxonomy
    frames: Clips
    labels: NDArray[np.integer]
    """For each clip, an index into the taxonomy's."""
    source_widths: tuple[int, ...] = ()
    own_rate: float = 1.0
    """The share of the learning rate for the layers that are not a source's."""
    jitter: Floats | None = None
    """What the stage's gain does to a row."""
    validate: Callable[[Network], float] | None = None
    """The loss on other clips, of a network with just the stage's finest head."""

    def targets(self, level: int) -> NDArray[np.int32]:
        return self.taxonomy.targets(self.taxonomy.labels, level).take(self.labels)

    def training(self, weights: Weights, rng: "np.random.Generator") -> Training:
        stage, kept = self.stage, self.source_widths
        whole = replace(stage, hidden=(*kept, *stage.hidden))
        # Dropout between a source's layers would scramble what they had learnt without it.
        within = max(len(kept) - 1, 0)
        hidden_dropout = (*[0.0] * within, *[stage.hidden_dropout] * (len(whole.hidden) - within))
        shares = (stage.source_rate,) * len(kept) + (self.own_rate,) * (len(stage.hidden) + 1)
        return Training(
            weights.for_stage(whole, self.taxonomy, rng).network(stage.levels),
            self.frames,
            np.stack([self.targets(level) for level in stage.levels], axis=1),
            head_weights=tuple(stage.heads[level] for level in stage.levels),
            dropout=(stage.input_dropout, *hidden_dropout),
            batch_size=stage.batch_size,
            momentum=stage.momentum,
            weight_decay=stage.weight_decay,
            frozen=stage.frozen_layers(len(kept)),
            seed=int(rng.integers(2**32)),
            mixup=stage.mixup,
            jitter=self.jitter,
            rate_shares=shares,
        )


def learn(
    backend: Backend,
    lessons: Iterable[Lesson],
    weights: Weights,
    seed: int,
    advance: Callable[[int], None],
    journal: Journal,
) -> Iterator[tuple[StageRecord, Network]]:
    """After each lesson, its record and the network with the finest of its heads."""
    for index, lesson in enumerate(lessons):
        stage, schedule = lesson.stage, Schedule(lesson.stage, lesson.frames.total)
        training = lesson.training(weights, np.random.default_rng([seed, index]))
        validate = partial(_on_finest, lesson.validate, stage) if lesson.validate else None
        descent = descend(backend, training, schedule, advance, journal, validate)
        steps, loss = descent.reached.step, mean_loss(schedule, *descent.last_epoch)
        advance(schedule.steps - steps)
        weights = Weights.of(replace(training.network, layers=descent.layers), stage.levels)
        record = StageRecord(stage.name, math.ceil(steps / schedule.steps_per_epoch), steps, loss)
        yield record, weights.network(stage.levels[:1])


def _on_finest(validate: Callable[[Network], float], stage: Stage, network: Network) -> float:
    return validate(Weights.of(network, stage.levels).network(stage.levels[:1]))
