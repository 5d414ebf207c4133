"""Runs a recipe's stages, one after another, on any backend."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from fastasc.backend.protocol import Backend
from fastasc.backend.values import Indices, Network, Training
from fastasc.data.taxonomy import Taxonomy
from fastasc.errors import InputError
from fastasc.learning.examples import Examples
from fastasc.learning.recipe import Recipe
from fastasc.learning.schedule import Schedule
from fastasc.learning.weights import Weights

_DIVERGED = 20
"""A loss of so many times that of guessing."""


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
) -> Iterator[tuple[StageRecord, Network]]:
    """After each stage, its record and its network with the finest of its heads.

    ``advance`` is told of steps as they are taken, and may raise to stop the run.
    """
    front_end = recipe.front_end
    jitters = [np.float32(stage.gain) * front_end.decibel for stage in recipe.stages]
    normaliser = examples.normaliser(np.max(jitters, axis=0))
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
        record, network = _descend(
            backend, training, Schedule(stage, examples.frames.total), advance
        )
        weights = Weights.of(network, stage.levels)
        frames_by_class = np.bincount(targets[:, 0], examples.frames.lengths).astype(np.int64)
        yield record, _with_equal_priors(weights.network(stage.levels[:1]), frames_by_class)


def _descend(
    backend: Backend, training: Training, schedule: Schedule, advance: Callable[[int], None]
) -> tuple[StageRecord, Network]:
    stage, per_epoch = schedule.stage, schedule.steps_per_epoch
    guessing = np.dot(training.head_weights, np.log(training.network.heads))
    diverged = InputError(
        f"Training diverged in stage {stage.name}. Lower the learning rate, "
        f"as with --set learning_rate={stage.learning_rate / 10:g}."
    )
    trainer = backend.trainer(training)
    loss, counted = math.nan, 0
    for steps, rate in schedule.slices():
        trainer.run(len(steps), rate)
        if steps.stop // per_epoch > steps.start // per_epoch:  # since taking the loss waits
            shown = schedule.frames_shown(steps.stop)
            loss, counted = trainer.take_loss() / (shown - counted), shown
            if not loss <= _DIVERGED * guessing:
                raise diverged
        advance(len(steps))
    network = trainer.network()
    if not all(np.isfinite(layer.weights).all() for layer in network.layers):
        raise diverged
    return StageRecord(stage.name, schedule.epochs, schedule.steps, loss), network


def _with_equal_priors(network: Network, frames_by_class: Indices) -> Network:
    """Divide the posteriors by the classes' shares of the training frames.

    Else a class with few or short clips would seldom win. With equal shares nothing changes.
    """
    *hidden, head = network.layers
    log_prior = np.log(frames_by_class / frames_by_class.mean()).astype(np.float32)
    return replace(network, layers=(*hidden, replace(head, bias=head.bias - log_prior)))
