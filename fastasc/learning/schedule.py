"""How long a stage trains, and at what rates."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

from fastasc.frontend.rows import WIDEST_PLAIN_ROW
from fastasc.learning.recipe import Stage

REMIXED_ROWS = 2**14
"""A detector's epoch is so many new rows, however long its recordings are."""
_WANTED_ROWS = 1_000_000
_EPOCHS_FOR_PLATEAUS, _STEPS_FOR_PLATEAUS = 30, 1500
"""Unless its plateaus end it, a stage that stops early lasts the longer of these."""

_ROWS_PER_SLICE = 2**14
"""A fraction of a second on a CPU, so that progress and Ctrl-C are prompt."""
_STEPS_PER_GRAPH = 32


class Limits(NamedTuple):
    """Of a stage whose length is not given. The steps overrule the epochs."""

    most_epochs: int
    fewest_steps: int


PLAIN = Limits(20, 200)


def repeats_among(copies: int, rows: int) -> int:
    """How often an epoch shows each clean row, so that so many degraded copies do not drown it."""
    return min(max(round(1.5 * copies / rows), 1), 4)


@dataclass(frozen=True)
class Schedule:
    """The steps of a stage that trains on so many rows."""

    stage: Stage
    rows: int
    limits: Limits = PLAIN

    @classmethod
    def of(cls, stage: Stage, rows: int, copies: int, width: int, *, calibrates: bool) -> Self:
        """For so many clean rows of a width, and degraded copies of them.

        A fit that only ``calibrates`` is cut short, or those would take most of the time.
        """
        repeats, limits = repeats_among(copies, rows), PLAIN
        if width > WIDEST_PLAIN_ROW:  # embeddings leave a network little to learn
            limits = Limits(2, 64) if calibrates else Limits(6, 200)
        elif copies:
            limits = Limits(8 // repeats, 100) if calibrates else Limits(16 // repeats, 350)
        return cls(stage, copies + repeats * rows, limits)

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.rows / self.stage.batch_size)

    @property
    def epochs(self) -> int:
        """By default, a million rows in 1 to 20 passes, but enough steps to learn from."""
        if self.stage.stops_early:
            return max(_EPOCHS_FOR_PLATEAUS, math.ceil(_STEPS_FOR_PLATEAUS / self.steps_per_epoch))
        most_epochs, fewest_steps = self.limits
        return self.stage.epochs or max(
            min(math.ceil(_WANTED_ROWS / self.rows), most_epochs),
            math.ceil(fewest_steps / self.steps_per_epoch),
        )

    @cached_property
    def steps(self) -> int:
        return self.epochs * self.steps_per_epoch

    def rows_shown(self, steps: int) -> int:
        epochs, rest = divmod(steps, self.steps_per_epoch)
        return epochs * self.rows + rest * self.stage.batch_size

    def slices(
        self, first: int = 0, longest: int | None = None
    ) -> Iterator[tuple[range, float, bool]]:
        """Runs of steps from ``first`` on, each with its rate and whether it ends an epoch.

        Rates change, and epochs end, only at fixed steps. They depend on no device or clock, nor
        on ``longest``, which cuts the runs between those steps shorter.
        """
        # Rows too few to fill a batch give a noisier gradient, so the rate falls with them.
        full_rate = self.stage.learning_rate * min(self.rows / self.stage.batch_size, 1)
        total, per_epoch = self.steps, self.steps_per_epoch
        wanted = min(_ROWS_PER_SLICE // self.stage.batch_size, total // 16)
        length = max(wanted // _STEPS_PER_GRAPH, 1) * _STEPS_PER_GRAPH
        longest = longest or length
        for start in range(0, total, length):
            stop = min(start + length, total)
            cosine = (1 + math.cos(math.pi * (start + stop) / (2 * total))) / 2
            rate = full_rate * (cosine if self.stage.decay == "cosine" else 1)
            ends_epoch = stop // per_epoch > start // per_epoch
            for cut in range(max(start, first), stop, longest):
                steps = range(cut, min(cut + longest, stop))
                yield steps, rate, ends_epoch and steps.stop == stop
