"""Runs a recipe's stages, one after another, on any backend."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from fastasc.backend.protocol import Backend
from fastasc.backend.values import Indices, Network, Training
from fastasc.data.taxonomy import Taxonomy
from fastasc.learning.descent import descend, mean_loss
from fastasc.learning.examples import Examples
from fastasc.learning.journal import Journal
from fastasc.learning.recipe import Recipe
from fastasc.learning.schedule import Schedule
from fastasc.learning.weights import Weights


@dataclass(frozen=True)
class StageRecord:
    name: str
    epochs: int
    steps: int
    loss: float
    """By frame, with dropout, over about the last epoch."""


def count_steps(recipe: Recipe, examples: Examples) -> int:
    return sum(Schedule(stage, examples.frames.total).steps for stage in recipe.stages)


def run_stages(
    backend: Backend,
    recipe: Recipe,
    taxonomy: Taxonomy,
    examples: Examples,
    seed: int,
    advance: Callable[[int], None],
    journal: Journal | None = None,
) -> Iterator[tuple[StageRecord, Network]]:
    """After each stage, its record and its network with the finest of its heads.

    ``advance`` is told of steps as they are taken, and may raise to stop the run.
    """
    front_end, journal = recipe.front_end, journal or Journal()
    jitters = [np.float32(stage.gain) * front_end.decibel for stage in recipe.stages]
    normaliser = examples.normaliser(np.hypot(np.max(jitters, axis=0), front_end.resolution))
    weights = Weights(*normaliser, front_end.context, hidden=(), heads={})
    for index, stage in enumerate(recipe.stages):
        rng = np.random.default_rng([seed, index])
        targets = np.stack([taxonomy.targets(examples.labels, lvl) for lvl in stage.levels], axis=1)
        training = Training(
            weights.for_stage(stage, taxonomy, rng).network(stage.levels),
            examples.frames,
            targets,
            head_weights=tuple(stage.heads[level] for level in stage.levels),
            dropout=(stage.input_dropout, *[stage.hidden_dropout] * len(stage.hidden)),
            batch_size=stage.batch_size,
            momentum=stage.momentum,
            weight_decay=stage.weight_decay,
            frozen=stage.frozen,
            seed=int(rng.integers(2**32)),
            mixup=stage.mixup,
            jitter=jitters[index] if stage.gain else None,
        )
        schedule = Schedule(stage, examples.frames.total)
        descent = descend(backend, training, schedule, advance, journal)
        loss = mean_loss(schedule, *descent.last_epoch)
        record = StageRecord(stage.name, schedule.epochs, schedule.steps, loss)
        weights = Weights.of(replace(training.network, layers=descent.layers), stage.levels)
        frames_by_class = np.bincount(targets[:, 0], examples.frames.lengths).astype(np.int64)
        yield record, _with_equal_priors(weights.network(stage.levels[:1]), frames_by_class)


def _with_equal_priors(network: Network, frames_by_class: Indices) -> Network:
    """Divide the posteriors by the classes' shares of the training frames.

    Else a class with few or short clips would seldom win. With equal shares nothing changes.
    """
    *hidden, head = network.layers
    log_prior = np.log(frames_by_class / frames_by_class.mean()).astype(np.float32)
    return replace(network, layers=(*hidden, replace(head, bias=head.bias - log_prior)))
