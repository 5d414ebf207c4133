"""Trains a detector on scenes that are remixed anew for each epoch, and fits its thresholds."""

from __future__ import annotations  # numpy.random is slow to import

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from statistics import median

import numpy as np

from fastasc.backend.protocol import Backend
from fastasc.backend.training import Training
from fastasc.backend.values import Array, Clips, Floats, Layer, Network
from fastasc.errors import InputError
from fastasc.frontend.blocks import Batch
from fastasc.frontend.rows import Multiscale
from fastasc.learning.callbacks import Callback
from fastasc.learning.detection import Runs
from fastasc.learning.event_metrics import COLLAR, unpaired
from fastasc.learning.examples import Examples
from fastasc.learning.fit import FittedStage, fit
from fastasc.learning.head import Detector, Smoothing
from fastasc.learning.predictor import NetworkPredictor
from fastasc.learning.recipe import Recipe, Stage
from fastasc.learning.remix import Remix, Scene, scenes_of
from fastasc.learning.schedule import REMIXED_ROWS, Schedule
from fastasc.learning.splits import Split
from fastasc.learning.weights import Pretrained, initial_weights

_EVERY = 3
"""Neighbouring rows are much alike, so training takes one in so many."""
_FRAMES_PER_BATCH = 2**13
_VALIDATION_SHARE = 3
"""The network that finds the thresholds trains for one epoch in so many."""
_MOST_VALIDATION_FRAMES, _VALIDATION_SCENES = 2**20, 24
_REACHES, _FLOORS, _GAPS = (0, 1, 2, 4, 8), (0.1, 0.2, 0.35, 0.5, 0.7), (0, 2, 8, 24)
_THRESHOLDS = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_USUAL = (2, 2, 1, 2)
"""The place in each of those lists that is kept unless the data speaks against it."""
_EVENTS_A_STEP, _EVENTS_TO_DIFFER = 0.3, 4
"""What a step away from there must gain, and a class from leaving the others, in events."""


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

    The thresholds come from a shorter run that does not hear the first calibration fold. With no
    such fold, as with one long recording, they come from the training recordings.
    """
    source, labels = recipe.front_end, head.taxonomy.labels
    kind = source.rows
    assert isinstance(kind, Multiscale)
    frames = [recordings.frames[index] for index in range(len(recordings.clips))]
    scenes = scenes_of(recordings.clips, frames, labels, source.frame_rate)

    def fit_on(positions: Sequence[int], stages: Sequence[Stage]) -> list[FittedStage]:
        draw = partial(_epoch, backend, kind, Remix([scenes[i] for i in positions]), len(labels))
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

    fitted = judged = fit_on(split.train.tolist(), recipe.network_stages)
    held_out = [scenes[index] for index in split.train]
    if fold := _validation_fold(recordings, split):
        judged = fit_on(fold.train.tolist(), _shortened(recipe))
        held_out = [scenes[index] for index in fold.test]
    if any(scene.is_isolated for scene in held_out):
        remix = Remix([*held_out, *(scene for scene in scenes if not scene.spans)])
        rng = np.random.default_rng([seed, 1])
        held_out = [remix.scene(rng) for _ in range(_VALIDATION_SCENES)]
    predictor = judged[-1].predictor
    assert isinstance(predictor, NetworkPredictor)
    collar = COLLAR * source.frame_rate
    return fitted, _calibrated(head, backend, predictor, kind, held_out, collar)


def detector_steps(recipe: Recipe, head: Detector, recordings: Examples, split: Split) -> int:
    """The steps that ``fit_detector`` reports."""
    shorter = _shortened(recipe) if _validation_fold(recordings, split) else []
    return sum(Schedule(stage, REMIXED_ROWS).steps for stage in (*recipe.network_stages, *shorter))


def _validation_fold(recordings: Examples, split: Split) -> Split | None:
    """The first that has events to test on, and leaves a recording to train on."""
    clips = recordings.clips
    return next(
        (
            fold
            for fold in split.calibration
            if any(clips[i].events for i in fold.test)
            and not all(clips[i].is_isolated for i in fold.train)
        ),
        None,
    )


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
    return Clips.single(backend.concatenate(rows)[:REMIXED_ROWS]), np.concatenate(activity)[
        :REMIXED_ROWS
    ]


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
        rows, activity = self._draw([training.seed, self._epoch, 2])
        targets = self._head.on_levels(activity, self._stage.levels)
        self._trainer = self._backend.trainer(
            replace(training, frames=rows, targets=targets, first_step=self._step)
        )


def _calibrated(
    head: Detector,
    backend: Backend,
    predictor: NetworkPredictor,
    kind: Multiscale,
    scenes: Sequence[Scene],
    collar: float,
) -> Detector:
    """The head with the best F1 by event plus F1 by row. ``collar`` is in frames.

    All classes share their settings, but for one that clearly gains by its own.
    """
    classes, cell, budget = len(head.taxonomy.labels), kind.cell, _MOST_VALIDATION_FRAMES
    grid = [Smoothing(*each) for each in product(_REACHES, _FLOORS, _GAPS)]
    lengths = [span.stop - span.start for scene in scenes for span in scene.spans]
    if not lengths:
        raise InputError("No event stands out from the sound around it. Check their times.")
    collar = max(min(collar, median(lengths) / 4), 2 * cell) / cell
    # Hits and the events on both sides, then the same of rows; by setting, threshold and class.
    counts = np.zeros((4, len(grid), len(_THRESHOLDS), classes))
    for scene in sorted(scenes, key=lambda scene: -len(scene.spans) / len(scene.frames)):
        if budget > 0:
            scene = replace(scene, frames=scene.frames[:_MOST_VALIDATION_FRAMES])
            budget -= len(scene.frames)
            _count(
                counts, scene, _probabilities(backend, predictor, kind, scene), grid, cell, collar
            )

    def gains(own: Array) -> Array:
        """The score of each setting, in events."""
        hits, events, shared, rows = own
        f1 = hits / events.clip(1) + shared / rows.clip(1)
        return np.asarray(f1 * events.min()).reshape(steps.shape)

    shape = (*map(len, (_REACHES, _FLOORS, _GAPS, _THRESHOLDS)),)
    steps = np.abs(np.indices(shape).T - _USUAL).sum(axis=-1).T
    common = int((gains(counts.sum(axis=-1)) - _EVENTS_A_STEP * steps).argmax())
    steps = np.abs(np.indices(shape).T - np.unravel_index(common, shape)).sum(axis=-1).T
    cost = _EVENTS_TO_DIFFER * (steps > 0) + _EVENTS_A_STEP * steps
    chosen = [
        divmod(int((gains(counts[..., c]) - cost).argmax()), shape[-1]) for c in range(classes)
    ]
    return replace(
        head,
        smoothing=tuple(grid[setting] for setting, _ in chosen),
        thresholds=tuple(_THRESHOLDS[threshold] for _, threshold in chosen),
    )


def _probabilities(
    backend: Backend, predictor: NetworkPredictor, kind: Multiscale, scene: Scene
) -> Floats:
    halo, blocks = kind.halo(), Batch.single(scene.frames).split(4 * _FRAMES_PER_BATCH)
    ready = (halo.around(block, np.concatenate) for block in blocks)
    rows = (kind.of(backend, block).clips for block in ready if len(block.values))
    return np.concatenate([backend.to_host(predictor.outputs(backend, each)) for each in rows])


def _count(
    counts: Array,
    scene: Scene,
    probabilities: Floats,
    grid: Sequence[Smoothing],
    cell: int,
    collar: float,
) -> None:
    rows, classes = probabilities.shape
    truth = np.pad(scene.activity(cell, classes).cumsum(axis=0, dtype=float), ((1, 0), (0, 0)))
    starts: list[list[float]] = [[] for _ in range(classes)]
    for span in scene.spans:
        starts[span.label] += [span.start / cell] * (span.start / cell < rows)
    counts[1] += [*map(len, starts)]
    counts[3] += truth[-1]
    for setting, smoothing in enumerate(grid):
        runs = Runs([smoothing] * classes).add(probabilities, last=True)
        for label in {run.label for run in runs if run.peak >= _THRESHOLDS[0]}:
            own = [run for run in runs if run.label == label]
            for place, threshold in enumerate(_THRESHOLDS):
                kept = [run for run in own if run.peak >= threshold]
                if place == 0 or len(kept) < len(own):
                    _, false = unpaired(starts[label], (run.start for run in kept), collar=collar)
                    shared = sum(truth[run.stop, label] - truth[run.start, label] for run in kept)
                    length = sum(run.stop - run.start for run in kept)
                    found, own = (len(kept) - len(false), len(kept), shared, length), kept
                counts[:, setting, place, label] += found
