"""Trains a detector on scenes that are remixed anew for each epoch, and fits its thresholds."""

from __future__ import annotations  # numpy.random is slow to import

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import median

import numpy as np

from fastasc.backend.protocol import Backend
from fastasc.backend.training import Training
from fastasc.backend.values import Clips, Floats, Layer, Network
from fastasc.errors import InputError
from fastasc.frontend.blocks import Batch
from fastasc.frontend.rows import Multiscale
from fastasc.learning.callbacks import Callback
from fastasc.learning.event_metrics import COLLAR
from fastasc.learning.examples import Examples
from fastasc.learning.fit import FittedStage, fit
from fastasc.learning.head import Detector
from fastasc.learning.predictor import NetworkPredictor
from fastasc.learning.recipe import Recipe, Stage
from fastasc.learning.remix import Remix, Scene, scenes_of
from fastasc.learning.schedule import REMIXED_ROWS, Schedule
from fastasc.learning.splits import Split
from fastasc.learning.thresholds import with_first_smoothing, with_fitted_thresholds
from fastasc.learning.weights import Pretrained, initial_weights

_EVERY = 3
"""Neighbouring rows are much alike, so training takes one in so many."""
_FRAMES_PER_BATCH = 2**13
_VALIDATION_SHARE = 4
"""The network that finds the thresholds trains for one epoch in so many."""
_MOST_VALIDATION_FRAMES = 2**20
_VALIDATION_SCENES = 24
"""Of held-out isolated clips, which are scored over a background."""
_FEWEST_EVENTS_TO_CUT, _HELD_OUT = 10, 0.2


def fit_detector(
    backend: Backend,
    recipe: Recipe,
    head: Detector,
    recordings: Examples,
    split: Split,
    *,
    seed: int,
    pretrained: Pretrained | None = None,
    callbacks: Sequence[Callback] = (),
) -> tuple[list[FittedStage], Detector]:
    """``fit_recipe`` for ``recordings`` whose frames are on the host.

    The thresholds come from a second, shorter run, which does not hear a fifth of the events.
    """
    source, labels = recipe.front_end, head.taxonomy.labels
    kind = source.rows
    assert isinstance(kind, Multiscale)
    frames = [recordings.frames[index] for index in range(len(recordings.clips))]
    scenes = scenes_of(recordings.clips, frames, labels, source.frame_rate)

    def fit_on(part: Sequence[Scene], stages: Sequence[Stage]) -> list[FittedStage]:
        draw = partial(_epoch, backend, kind, Remix(part, kind), len(labels))
        rows, activity = draw([seed])
        examples = Examples(recordings.clips, rows, (*backend.moments(rows),), activity=activity)
        return fit(
            backend,
            stages,
            head,
            initial_weights(recipe, examples, pretrained),
            examples,
            Split(np.arange(len(examples.clips))),
            seed=seed,
            callbacks=callbacks,
            trainer_of=partial(_RemixTrainer, backend, head, draw),
        )

    fitted = fit_on([scenes[index] for index in split.train], recipe.network_stages)
    head = with_first_smoothing(head, [scenes[index] for index in split.train], kind.cell)
    if not recipe.calibrate:
        return fitted, head
    heard, held_out = _parted(scenes, split)
    predictor = fit_on(heard, _shortened(recipe))[-1].predictor
    assert isinstance(predictor, NetworkPredictor)
    if any(scene.is_isolated for scene in held_out):
        remix = Remix([*held_out, *(scene for scene in heard if not scene.spans)], kind)
        rng = np.random.default_rng([seed, 1])
        held_out = [remix.scene(rng) for _ in range(_VALIDATION_SCENES)]
    lengths = [span.stop - span.start for scene in held_out for span in scene.spans]
    if not lengths:
        raise InputError("No event stands out from the sound around it. Check their times.")
    collar = max(min(COLLAR * source.frame_rate, median(lengths) / 4), 2 * kind.cell)
    scored = ((s, _probabilities(backend, predictor, kind, s)) for s in _affordable(held_out))
    return fitted, with_fitted_thresholds(head, scored, kind.cell, collar)


def detector_steps(recipe: Recipe, head: Detector, recordings: Examples, split: Split) -> int:
    """The steps that ``fit_detector`` reports."""
    shorter = _shortened(recipe) if recipe.calibrate else []
    return sum(Schedule(stage, REMIXED_ROWS).steps for stage in (*recipe.network_stages, *shorter))


def _parted(scenes: Sequence[Scene], split: Split) -> tuple[list[Scene], list[Scene]]:
    """The scenes to learn from and to hold out: by a fold, or else by cutting the fullest one.

    With too few events for either, both parts are all of them.
    """
    for fold in split.calibration:
        heard, held_out = ([scenes[index] for index in part] for part in (fold.train, fold.test))
        if any(scene.spans for scene in held_out) and not all(s.is_isolated for s in heard):
            return heard, held_out
    *others, fullest = sorted((scenes[index] for index in split.train), key=lambda s: len(s.spans))
    if len(spans := fullest.spans) >= _FEWEST_EVENTS_TO_CUT:
        first = len(spans) - round(_HELD_OUT * len(spans))
        cut = int((min(spans[first - 1].stop, spans[first].start) + spans[first].start) / 2)
        if 0 < cut < len(fullest.frames):
            return [*others, fullest.between(0, cut)], [fullest.between(cut, len(fullest.frames))]
    return [*others, fullest], [*others, fullest]


def _affordable(scenes: Sequence[Scene]) -> Iterator[Scene]:
    """Up to some hours of them, those with the densest events first."""
    left = _MOST_VALIDATION_FRAMES
    for scene in sorted(scenes, key=lambda scene: -len(scene.spans) / len(scene.frames)):
        first = int(scene.spans[0].start) - left // 2 if scene.spans else 0
        first = max(min(first, len(scene.frames) - left), 0)
        yield (part := scene.between(first, first + left))
        if not (left := left - len(part.frames)):
            return


def _shortened(recipe: Recipe) -> list[Stage]:
    return [
        replace(stage, epochs=-(-Schedule(stage, REMIXED_ROWS).epochs // _VALIDATION_SHARE))
        for stage in recipe.network_stages
    ]


def _epoch(
    backend: Backend, kind: Multiscale, remix: Remix, classes: int, key: Sequence[int]
) -> tuple[Clips, Floats]:
    """The rows of the scenes that this key draws, and each class's share of each row."""
    rng, layout = np.random.default_rng(key), replace(kind.layout, every=_EVERY)
    rows, activity = [], list[Floats]()
    while sum(map(len, activity)) < REMIXED_ROWS:
        batch: list[Floats] = []
        while sum(map(len, batch)) < _FRAMES_PER_BATCH:
            batch.append((scene := remix.scene(rng)).frames)
            activity.append(scene.activity(kind.cell, classes)[::_EVERY])
        frames = Clips.packed(np.concatenate(batch), [*map(len, batch)])
        rows.append(layout.rows(frames, backend.pool_frames, backend.contrasts).values)
    values, shares = backend.concatenate(rows), np.concatenate(activity)
    return Clips.single(values[:REMIXED_ROWS]), shares[:REMIXED_ROWS]


@dataclass(eq=False)
class _RemixTrainer:
    """A trainer that goes on with new rows at each epoch. They follow from its seed and number."""

    _backend: Backend
    _head: Detector
    _draw: Callable[[Sequence[int]], tuple[Clips, Floats]]
    _stage: Stage
    _training: Training
    _loss: float = 0.0
    runs_ahead: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        self._step = self._training.first_step
        self._begin(self._training)

    def run(self, steps: int, rate: float) -> None:
        stop, per_epoch = self._step + steps, self._training.steps_per_epoch
        while self._step < stop:
            if self._step // per_epoch > self._epoch:
                self._loss += self._trainer.take_loss()
                self._begin(
                    replace(self._training, network=self.network(), velocity=self.velocity())
                )
            count = min(stop, (self._epoch + 1) * per_epoch) - self._step
            self._trainer.run(count, rate)
            self._step += count

    def take_loss(self) -> float:
        loss, self._loss = self._loss + self._trainer.take_loss(), 0.0
        return loss

    def network(self) -> Network:
        return self._trainer.network()

    def velocity(self) -> tuple[Layer, ...]:
        return self._trainer.velocity()

    def _begin(self, training: Training) -> None:
        self._epoch = self._step // training.steps_per_epoch
        if self._epoch:  # the first is on the rows that gave the normaliser
            rows, activity = self._draw([training.seed, self._epoch, 2])
            targets = self._head.on_levels(activity, self._stage.levels)
            training = replace(training, frames=rows, targets=targets)
        self._trainer = self._backend.trainer(replace(training, first_step=self._step))


def _probabilities(
    backend: Backend, predictor: NetworkPredictor, kind: Multiscale, scene: Scene
) -> Floats:
    halo, blocks = kind.halo(), Batch.single(scene.frames).split(4 * _FRAMES_PER_BATCH)
    ready = (halo.around(block, np.concatenate) for block in blocks)
    rows = (kind.of(backend, block).clips for block in ready if len(block.values))
    return np.concatenate([backend.to_host(predictor.outputs(backend, each)) for each in rows])
