"""What a run has done so far: enough to go on from, and to draw its learning curves."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from time import monotonic
from typing import NamedTuple

from fastasc.backend.values import Layer

SECONDS_BETWEEN_SAVES = 5.0
_SECONDS_TO_SAVE = 0.25
"""Saves that take longer come as much more seldom."""


class Mark(NamedTuple):
    step: int
    loss: float
    """Summed over every frame that the stage has shown, except in a check."""


_OUTSET = Mark(0, 0.0)


@dataclass(frozen=True, eq=False)
class Descent:
    """A stage of SGD, as it stood at some step."""

    layers: tuple[Layer, ...]
    velocity: tuple[Layer, ...] = ()
    reached: Mark = _OUTSET
    last_epoch: tuple[Mark, Mark] = (_OUTSET, _OUTSET)
    """Where the last one to end began and ended, to the nearest slice."""
    curve: tuple[Mark, ...] = (_OUTSET,)
    checks: tuple[Mark, ...] = ()
    """The mean loss that is watched for plateaus, at the end of each epoch."""


class Journal:
    """A descent for each stage that has begun, those that calibrate included.

    Stages always come in the same order, so a run that is given an earlier journal's descents
    passes through the finished ones without a step, and takes up the last where it stopped.
    """

    def __init__(
        self,
        descents: Iterable[Descent] = (),
        save: Callable[[list[Descent]], None] | None = None,
        *,
        fine_curves: bool = False,
    ) -> None:
        self.descents = [*descents]
        self.fine_curves = fine_curves
        """Whether the loss is also taken within an epoch, which makes a GPU wait."""
        self._save, self._next_save = save, monotonic() + SECONDS_BETWEEN_SAVES
        self._current = -1

    @property
    def steps(self) -> int:
        return sum(descent.reached.step for descent in self.descents)

    @property
    def due(self) -> bool:
        """Whether the next descent that is noted will be saved."""
        return self._save is not None and monotonic() >= self._next_save

    def begin(self, layers: tuple[Layer, ...]) -> Descent:
        """The next stage, at these layers unless it has already moved on from them."""
        self._current += 1
        if self._current == len(self.descents):
            self.descents.append(Descent(layers))
        return self.descents[self._current]

    def note(self, descent: Descent) -> None:
        self.descents[self._current] = descent
        if self._save and self.due:
            started = monotonic()
            self._save(self.descents)
            slowness = max((monotonic() - started) / _SECONDS_TO_SAVE, 1)
            self._next_save = monotonic() + slowness * SECONDS_BETWEEN_SAVES
