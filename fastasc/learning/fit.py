"""Trains a recipe's stages on labelled rows, on any backend."""

from __future__ import annotations  # numpy.random is slow to import

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fastasc.backend.protocol import Backend, Trainer
from fastasc.backend.training import Training
from fastasc.backend.values import Floats, Network
from fastasc.learning.callbacks import (
    Callback,
    Divergence,
    EarlyStopping,
    Mark,
    Monitor,
    State,
    Validation,
    thinned,
)
from fastasc.learning.examples import Examples
from fastasc.learning.head import Head
from fastasc.learning.mixtures import fit_mixtures
from fastasc.learning.novelty import OpenSetPredictor, calibrated_open_set, with_novelty
from fastasc.learning.predictor import NetworkPredictor, Predictor, predictor_of
from fastasc.learning.recipe import Gmm, Recipe, Stage, StageRecord
from fastasc.learning.schedule import Schedule
from fastasc.learning.scoring import calibrated, mean_scores, probabilities_by_row, score
from fastasc.learning.splits import Split
from fastasc.learning.weights import Pretrained, Weights, initial_weights

_DIVERGED = 20
"""Training has diverged when its loss is so many times that of guessing."""
_CLIPS_FOR_GMM_LOSS = 100


@dataclass(frozen=True, eq=False)
class FittedStage:
    """What a stage has learnt. The predictor scores the classes of the stage's finest level."""

    record: StageRecord
    predictor: Predictor


def fit(
    backend: Backend,
    stages: Sequence[Stage | Gmm],
    head: Head,
    weights: Weights,
    examples: Examples,
    split: Split,
    *,
    seed: int,
    decibel: Floats | None = None,
    callbacks: Sequence[Callback] = (),
    monitored: Examples | None = None,
    trainer_of: Callable[[Stage, Training], Trainer] | None = None,
) -> list[FittedStage]:
    """Train the stages in turn on ``split.train``, each from the weights that the last one left.

    ``decibel`` is how a row moves when its sound is 1 dB louder, for the stages that have a gain.
    The loss of any ``monitored`` examples gives the validation curves, and steers nothing.
    ``trainer_of`` stands in for the backend's trainer, so that a detector can change its rows.
    A stage draws its new weights, batches and dropout from the seed and its own position, so the
    result depends on no other run and on no callback.
    """
    fitted, network = [], None
    progress = partial(_report_progress, callbacks)
    for index, stage in enumerate(stages):
        rng = np.random.default_rng([seed, index])
        positions, held_out = split.for_stage(stage)
        train = examples.at(positions)
        if isinstance(stage, Gmm):
            fitted.append(_fit_gmm(backend, stage, head, network, train, rng, progress))
            continue

        # Build the network, and what it learns from.
        schedule, train = _schedule(stage, train, split), train.augmented()
        weights = weights.for_stage(stage, head, rng)
        training = Training(
            weights.network(stage.levels),
            train.frames,
            head.targets(train, stage.levels),
            head_weights=tuple(stage.heads[level] for level in stage.levels),
            dropout=weights.dropout(stage),
            rate_shares=weights.rate_shares(stage),
            frozen=stage.frozen_layers(weights.pretrained),
            batch_size=stage.batch_size,
            momentum=stage.momentum,
            weight_decay=stage.weight_decay,
            mixup=stage.mixup,
            jitter=np.float32(stage.gain) * decibel if stage.gain and decibel is not None else None,
            seed=int(rng.integers(2**32)),
        )
        stage_callbacks = [*callbacks]
        if held_out is not None:
            validate = partial(_loss, backend, head, weights, examples.at(held_out), progress)
            stage_callbacks.append(EarlyStopping(validate))
        elif stage.decay == "plateau":
            stage_callbacks.append(EarlyStopping())
        elif (held_out := split.watched) is not None:
            validate = partial(_loss, backend, head, weights, examples.at(held_out), progress)
            stage_callbacks.append(Validation(validate))
        monitor = monitored and Monitor(partial(_loss, backend, head, weights, monitored, progress))
        stage_callbacks += [monitor] if monitor else []

        # Take the steps.
        state = State(schedule, training.network.layers)
        start = partial(trainer_of, stage) if trainer_of else backend.trainer
        _run_sgd(start, training, head, state, stage_callbacks)

        # Keep every head for the next stage, and the finest for prediction.
        weights = weights.with_layers(state.layers, stage.levels)
        network = head.with_priors(weights.network(stage.levels[:1]), train, stage.levels[0])
        epochs = math.ceil(state.step / state.schedule.steps_per_epoch)
        curves: tuple[Sequence[Mark], ...] = (
            state.epoch_losses,
            state.watched * (held_out is not None),
        )
        if monitor:
            curves = monitor.training, monitor.validation
        record = StageRecord(
            stage.name, epochs, state.step, state.epoch_loss, *map(thinned, curves)
        )
        fitted.append(FittedStage(record, predictor_of(network)))
    return fitted


def _run_sgd(
    start: Callable[[Training], Trainer],
    training: Training,
    head: Head,
    state: State,
    callbacks: Sequence[Callback],
) -> None:
    """Take a stage's steps in slices, between which the rate is set and the callbacks are run."""
    for callback in callbacks:
        callback.on_stage_begin(state)  # a checkpoint may move the state on
    if not state.finished:
        network = replace(training.network, layers=state.layers)
        state.trainer = start(
            replace(training, network=network, velocity=state.velocity, first_step=state.step)
        )
        chance = np.dot(training.head_weights, [*map(head.chance_loss, network.heads)])
        for steps, rate, ends_epoch in state.schedule.slices(state.step, state.longest_slice):
            state.trainer.run(len(steps), state.rate_share * rate)
            state.step, state.ends_epoch = steps.stop, ends_epoch
            if ends_epoch:
                state.last_epoch = state.last_epoch[1], state.read_loss()
                if not state.epoch_loss <= _DIVERGED * chance:
                    raise Divergence.of(state.schedule.stage)
                state.epoch_losses += (Mark(state.step, state.epoch_loss),)
                for callback in callbacks:
                    callback.on_epoch_end(state)
            for callback in callbacks:
                callback.on_slice_end(state)
            _report_progress(callbacks, len(steps))
            if state.finished:
                break
        state.read_weights()
        del state.trainer  # the next stage needs the device's memory
    for callback in callbacks:
        callback.on_stage_end(state)
    _report_progress(callbacks, state.schedule.steps - state.step)


def fit_recipe(
    backend: Backend,
    recipe: Recipe,
    head: Head,
    examples: Examples,
    split: Split,
    *,
    seed: int,
    pretrained: Pretrained | None = None,
    callbacks: Sequence[Callback] = (),
    monitored: Examples | None = None,
) -> tuple[list[FittedStage], Head]:
    """Fit a recipe's stages on ``split.train``, and calibrate them on its calibration folds.

    Those folds give the head its temperature, and novelty its threshold. One that is watched gives
    its curves to the stages that have no validation of their own.
    """
    progress, rows = partial(_report_progress, callbacks), recipe.front_end.rows

    def fit_on(part: Split) -> list[FittedStage]:
        train = examples.at(part.train)
        *earlier, last = fit(
            backend,
            recipe.stages,
            head,
            initial_weights(recipe, train, pretrained),
            examples,
            part,
            seed=seed,
            decibel=rows.decibel,
            callbacks=callbacks,
            monitored=monitored if part is split else None,
        )
        if recipe.novelty and isinstance(last.predictor, NetworkPredictor):
            predictor = with_novelty(backend, last.predictor, rows, train, head.taxonomy)
            last = replace(last, predictor=predictor)
        return [*earlier, last]

    *earlier, last = fit_on(split)
    folds: list[tuple[Any, Examples]] = []
    for fold in split.calibration:
        stages = fit_on(fold)
        if fold.watched is not None:
            *earlier, last = map(_with_curves_of, stages, [*earlier, last])
        folds.append((stages[-1].predictor, examples.at(fold.test)))
    if not folds:
        return [*earlier, last], head

    predictor, scores_of = last.predictor, partial(mean_scores, backend, advance=progress)
    if isinstance(predictor, OpenSetPredictor):
        predictor, means = calibrated_open_set(backend, predictor, folds, head.taxonomy, scores_of)
    else:
        means = [scores_of(own, test.frames) for own, test in folds]
    held_out = [
        (calibrated(own, head, each.astype(np.float32)), test)
        for (own, test), each in zip(folds, means, strict=True)
    ]
    return [*earlier, replace(last, predictor=predictor)], head.calibrated(held_out)


def _with_curves_of(validated: FittedStage, stage: FittedStage) -> FittedStage:
    training, validation = validated.record.training_curve, validated.record.validation_curve
    if stage.record.validation_curve or not validation:
        return stage
    record = replace(stage.record, training_curve=training, validation_curve=validation)
    return replace(stage, record=record)


def total_steps(recipe: Recipe, head: Head, examples: Examples, split: Split) -> int:
    """The steps that ``fit_recipe`` reports. A step of a GMM is an iteration for one class."""
    steps = sum(total_steps(recipe, head, examples, fold) for fold in split.calibration)
    for stage in recipe.stages:
        if isinstance(stage, Gmm):
            steps += stage.epochs * len(head.taxonomy.labels)
        else:
            steps += _schedule(stage, examples.at(split.for_stage(stage)[0]), split).steps
    return steps


def _schedule(stage: Stage, train: Examples, split: Split) -> Schedule:
    rows, copies = train.frames, train.copies.total if train.copies else 0
    return Schedule.of(stage, rows.total, copies, rows.values.shape[1], calibrates=split.calibrates)


def _fit_gmm(
    backend: Backend,
    stage: Gmm,
    head: Head,
    network: Network | None,
    examples: Examples,
    rng: np.random.Generator,
    progress: Callable[[int], None],
) -> FittedStage:
    """A mixture for each class, on the network's probabilities or else on the rows themselves."""
    if network:
        outputs = probabilities_by_row(backend, network, examples.frames)
        examples = examples.with_rows(backend, outputs)
    rows, (_, scale) = examples.held_by(backend).frames, examples.normaliser()
    targets = head.taxonomy.targets(examples.labels)
    mixtures = fit_mixtures(
        backend,
        rows,
        targets,
        components=stage.components,
        iterations=stage.epochs,
        least_variance=stage.least_variance / scale**2,
        rng=rng,
        advance=progress,
    )
    some = np.arange(0, len(rows), -(-len(rows) // _CLIPS_FOR_GMM_LOSS))
    logs = mean_scores(backend, predictor_of(None, mixtures), rows.take(some), progress)[0]
    loss = -np.average(logs[np.arange(len(some)), targets[some]], weights=rows.lengths[some])
    by_normalised_row = round(float(loss + np.log(scale).sum()), 4)
    steps = stage.epochs * mixtures.classes
    record = StageRecord(stage.name, stage.epochs, steps, by_normalised_row)
    return FittedStage(record, predictor_of(network, mixtures))


def _loss(
    backend: Backend,
    head: Head,
    weights: Weights,
    validation: Examples,
    progress: Callable[[int], None],
    state: State,
) -> float:
    """The loss of the validation clips, on the stage's finest level, as the network stands."""
    levels = state.schedule.stage.levels
    finest = weights.with_layers(state.trainer.network().layers, levels).network(levels[:1])
    return head.loss(
        score(backend, predictor_of(finest), head, validation, progress), validation, levels[0]
    )


def _report_progress(callbacks: Sequence[Callback], steps: int) -> None:
    for callback in callbacks:
        callback.on_progress(steps)
