"""Takes one stage's steps, from wherever its journal left off."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from fastasc.backend.protocol import Backend
from fastasc.backend.training import Training
from fastasc.backend.values import Layer, Network
from fastasc.errors import InputError
from fastasc.learning.journal import Descent, Journal, Mark
from fastasc.learning.schedule import Schedule

_DIVERGED = 20
"""A loss of so many times that of guessing."""
_POINTS_PER_CURVE = 50


class Divergence(InputError):
    """The loss or the weights have blown up."""


def descend(
    backend: Backend,
    training: Training,
    schedule: Schedule,
    advance: Callable[[int], None],
    journal: Journal,
    validate: Callable[[Network], float] | None = None,
) -> Descent:
    """The stage at its last step. Plateaus are those of ``validate``, or of the training loss."""
    start = journal.begin(training.network.layers)
    reached, last_epoch, curve, checks = start.reached, start.last_epoch, start.curve, start.checks
    share = schedule.share_after(checks)
    if reached.step == schedule.steps or not share:
        return start
    network = replace(training.network, layers=start.layers)
    trainer = backend.trainer(
        replace(training, network=network, first_step=reached.step, velocity=start.velocity)
    )
    divergence = Divergence(
        f"Training diverged in stage {schedule.stage.name}. Lower the learning rate, "
        f"as with --set learning_rate={schedule.stage.learning_rate / 10:g}."
    )
    guessing = np.dot(training.head_weights, np.log(network.heads))
    steps_per_point = -(-schedule.steps // _POINTS_PER_CURVE)

    def note(velocity: tuple[Layer, ...]) -> Descent:
        layers = trainer.network().layers
        if not all(np.isfinite(layer.weights).all() for layer in layers):
            raise divergence
        journal.note(descent := Descent(layers, velocity, reached, last_epoch, curve, checks))
        return descent

    longest = steps_per_point if journal.fine_curves else schedule.steps
    for steps, rate, ends_epoch in _runs(schedule, reached.step, longest):
        trainer.run(len(steps), share * rate)
        last = steps.stop == schedule.steps
        ends_point = last or steps.stop // steps_per_point > curve[-1].step // steps_per_point
        # Saving waits for the device, so one that runs ahead is left to finish its epoch.
        saves = journal.due and not last and (ends_epoch or not trainer.runs_ahead)
        if ends_epoch or saves or (ends_point and journal.fine_curves):
            reached = Mark(steps.stop, reached.loss + trainer.take_loss())
            if ends_point:
                curve = (*curve, reached)
        if ends_epoch:
            last_epoch = last_epoch[1], reached
            if not mean_loss(schedule, *last_epoch) <= _DIVERGED * guessing:
                raise divergence
        if ends_epoch and schedule.stage.decay == "plateau":
            loss = validate(trainer.network()) if validate else mean_loss(schedule, *last_epoch)
            checks = (*checks, Mark(steps.stop, loss))
            share = schedule.share_after(checks)
        if saves and share:
            note(trainer.velocity())
        advance(len(steps))
        if not share:
            break
    return note(velocity=())


def mean_loss(schedule: Schedule, earlier: Mark, later: Mark) -> float:
    """By frame. It is rounded, as its last bits depend on how often the sum was taken."""
    frames = schedule.frames_shown(later.step) - schedule.frames_shown(earlier.step)
    return round((later.loss - earlier.loss) / frames, 6)


def _runs(schedule: Schedule, first: int, longest: int) -> Iterator[tuple[range, float, bool]]:
    """The slices from ``first`` on, in runs that keep their rates, and whether each ends an epoch.

    An epoch is taken to end with the slice that holds its last step, however that is cut.
    """
    per_epoch = schedule.steps_per_epoch
    for steps, rate in schedule.slices():
        ends_epoch = steps.stop // per_epoch > steps.start // per_epoch
        for start in range(max(steps.start, first), steps.stop, longest):
            stop = min(start + longest, steps.stop)
            yield range(start, stop), rate, ends_epoch and stop == steps.stop
