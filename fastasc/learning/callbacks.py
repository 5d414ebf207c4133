"""The state of a stage in training, and the callbacks that watch or steer it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastasc.backend.protocol import Trainer
from fastasc.backend.values import Layer
from fastasc.errors import InputError
from fastasc.learning.recipe import Stage
from fastasc.learning.schedule import Schedule

_POINTS_PER_CURVE, _MONITORED_POINTS = 50, 20
_PATIENCE, _LEAST_GAIN = 128, 0.005
"""A plateau is so many steps in which the loss has not fallen by so much."""
_MOST_CUTS = 2


class Divergence(InputError):
    """The loss or the weights have blown up."""

    @classmethod
    def of(cls, stage: Stage) -> "Divergence":
        return cls(
            f"Training diverged in stage {stage.name}. Lower the learning rate, "
            f"as with --set learning_rate={stage.learning_rate / 10:g}."
        )


class Mark(NamedTuple):
    """A loss, as it stood after so many steps of a stage."""

    step: int
    loss: float


_START = Mark(0, 0.0)


@dataclass(eq=False)
class State:
    """A stage of SGD in progress.

    Reading the loss or the weights makes a GPU wait, so both are as they were last read.
    """

    schedule: Schedule
    layers: tuple[Layer, ...]
    velocity: tuple[Layer, ...] = ()
    step: int = 0
    ends_epoch: bool = False
    """Whether the last slice held the last step of an epoch."""
    loss: float = 0.0
    """The training loss, summed over every row that the stage has shown."""
    last_epoch: tuple[Mark, Mark] = (_START, _START)
    """That sum where the last whole epoch began and ended, to the nearest slice."""
    curve: tuple[Mark, ...] = (_START,)
    """That sum at up to 50 evenly spaced points."""
    epoch_losses: tuple[Mark, ...] = ()
    """The mean training loss of each epoch."""
    watched: tuple[Mark, ...] = ()
    """The mean loss that ``EarlyStopping`` or ``Validation`` watches, at the end of each epoch."""
    rate_share: float = 1.0
    """A factor on the schedule's learning rate. A callback stops the stage by setting it to 0."""
    longest_slice: int | None = None
    """The most steps between two calls of ``on_slice_end``, if a callback needs them often."""
    trainer: Trainer = field(init=False, repr=False)
    """It exists from the first slice to the last."""

    @property
    def finished(self) -> bool:
        return self.step == self.schedule.steps or not self.rate_share

    @property
    def epoch_loss(self) -> float:
        """The mean training loss of a row in the last whole epoch."""
        return self.mean_loss(*self.last_epoch)

    @property
    def steps_per_point(self) -> int:
        return -(-self.schedule.steps // _POINTS_PER_CURVE)

    @property
    def point_is_due(self) -> bool:
        """Whether the curve lacks the point that the steps have reached."""
        last, spacing = self.curve[-1].step, self.steps_per_point
        return self.step // spacing > last // spacing or last < self.step == self.schedule.steps

    def mean_loss(self, start: Mark, stop: Mark) -> float:
        """The training loss of a row between two marks.

        It is rounded, because its last bits depend on how often the sum was read.
        """
        rows = self.schedule.rows_shown(stop.step) - self.schedule.rows_shown(start.step)
        return round((stop.loss - start.loss) / rows, 6)

    def read_loss(self) -> Mark:
        self.loss += self.trainer.take_loss()
        mark = Mark(self.step, self.loss)
        if self.point_is_due:
            self.curve += (mark,)
        return mark

    def read_weights(self) -> None:
        """Bring ``layers`` up to date, and ``velocity`` too unless the stage has finished."""
        self.layers = self.trainer.network().layers
        self.velocity = () if self.finished else self.trainer.velocity()
        if not all(np.isfinite(layer.weights).all() for layer in self.layers):
            raise Divergence.of(self.schedule.stage)


class Callback:
    """Hooks into ``fit``, which all do nothing here. Any of them may raise to stop the run."""

    def on_stage_begin(self, state: State) -> None:
        """Called before a stage of SGD, including each one on a calibration fold."""

    def on_epoch_end(self, state: State) -> None:
        """Called after a slice that ends an epoch, before ``on_slice_end``."""

    def on_slice_end(self, state: State) -> None:
        """Called after each slice of steps."""

    def on_stage_end(self, state: State) -> None:
        """Called when ``state.layers`` are the stage's last."""

    def on_progress(self, steps: int) -> None:
        """Called with steps just taken or skipped, in a GMM too, and with 0 during other work."""


@dataclass(frozen=True)
class ReportProgress(Callback):
    """Tells a function of the steps as they are taken."""

    advance: Callable[[int], None]

    def on_progress(self, steps: int) -> None:
        self.advance(steps)


@dataclass(frozen=True)
class EarlyStopping(Callback):
    """Divides the rate by 10 at each of two plateaus, and stops at the third (Mun, Sec. 3).

    A stage that was given its number of epochs takes them all.
    """

    validation_loss: Callable[[State], float] | None = None
    """Without it, the training loss is watched."""

    def on_stage_begin(self, state: State) -> None:
        state.rate_share = rate_share_after(state.watched, state.schedule.stage)

    def on_epoch_end(self, state: State) -> None:
        loss = self.validation_loss(state) if self.validation_loss else state.epoch_loss
        state.watched += (Mark(state.step, loss),)
        state.rate_share = rate_share_after(state.watched, state.schedule.stage)


def rate_share_after(losses: Sequence[Mark], stage: Stage) -> float:
    """The share of the learning rate that these losses leave, or 0 if the stage is to stop."""
    plateaus, best, since = 0, math.inf, 0
    for step, loss in losses:
        if loss < best - _LEAST_GAIN:
            best, since = loss, step
        elif step - since >= _PATIENCE:
            plateaus, since = plateaus + 1, step
    if plateaus > _MOST_CUTS and stage.stops_early:
        return 0
    return 0.1 ** min(plateaus, _MOST_CUTS)


@dataclass(frozen=True)
class Validation(Callback):
    """Notes the loss of held-out clips at the end of each epoch, and steers nothing."""

    validation_loss: Callable[[State], float]

    def on_epoch_end(self, state: State) -> None:
        state.watched += (Mark(state.step, self.validation_loss(state)),)


class Monitor(Callback):
    """Notes the training loss, and that of other clips, at 20 points of a stage."""

    def __init__(self, validation_loss: Callable[[State], float]) -> None:
        self._validation_loss, self._last = validation_loss, _START
        self.training: list[Mark] = []
        self.validation: list[Mark] = []

    def on_stage_begin(self, state: State) -> None:
        state.longest_slice = -(-state.schedule.steps // _MONITORED_POINTS)

    def on_slice_end(self, state: State) -> None:
        last, now = (
            _MONITORED_POINTS * at.step // state.schedule.steps for at in (self._last, state)
        )
        if now > last or state.finished:
            before, self._last = self._last, state.read_loss()
            self.training.append(Mark(state.step, state.mean_loss(before, self._last)))
            self.validation.append(Mark(state.step, self._validation_loss(state)))


def thinned(losses: Sequence[Mark]) -> tuple[tuple[int, float], ...]:
    """At most 50 of the marks, the last among them, rounded for a model's file."""
    stride = max(-(-len(losses) // _POINTS_PER_CURVE), 1)
    return tuple((step, round(loss, 3)) for step, loss in losses[::-stride][::-1])


class Curve(NamedTuple):
    """A stage's training loss by row, over spans of its steps."""

    stage: Stage
    steps: int
    middles: list[float]
    losses: list[float]


class LearningCurves(Callback):
    """Collects the curves of the first so many stages. A GPU waits for each point."""

    def __init__(self, stages: int) -> None:
        self._stages = stages
        self.curves: list[Curve] = []

    def on_stage_begin(self, state: State) -> None:
        if len(self.curves) < self._stages:
            state.longest_slice = state.steps_per_point

    def on_slice_end(self, state: State) -> None:
        if len(self.curves) < self._stages and state.point_is_due:
            state.read_loss()

    def on_stage_end(self, state: State) -> None:
        if len(self.curves) < self._stages:
            spans = [*pairwise(state.curve)]
            middles = [(start.step + stop.step) / 2 for start, stop in spans]
            losses = [state.mean_loss(*span) for span in spans]
            self.curves.append(Curve(state.schedule.stage, state.step, middles, losses))
