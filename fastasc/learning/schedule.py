"""How long a stage trains, and at what rates."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fastasc.learning.journal import Mark
from fastasc.learning.recipe import Stage

_WANTED_FRAMES = 1_000_000
_MOST_EPOCHS = 20
_FEWEST_STEPS = 200

_PATIENCE, _LEAST_GAIN = 128, 0.005
"""A plateau is so many steps in which the loss has not fallen by so much."""
_MOST_CUTS = 2
_EPOCHS_FOR_PLATEAUS, _STEPS_FOR_PLATEAUS = 30, 1500
"""Unless its plateaus end it, a stage lasts the longer of these."""

_FRAMES_PER_SLICE = 2**14
"""A fraction of a second on a CPU, so that progress and Ctrl-C are prompt."""
_STEPS_PER_GRAPH = 32


def stops_early(stage: Stage) -> bool:
    """Whether validation decides its length. A given number of epochs is always kept to."""
    return stage.decay == "plateau" and stage.epochs is None


@dataclass(frozen=True)
class Schedule:
    stage: Stage
    frames: int

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.frames / self.stage.batch_size)

    @property
    def epochs(self) -> int:
        """By default a million frames in 1 to 20 passes, but enough steps to learn from."""
        if stops_early(self.stage):
            return max(_EPOCHS_FOR_PLATEAUS, math.ceil(_STEPS_FOR_PLATEAUS / self.steps_per_epoch))
        return self.stage.epochs or max(
            min(math.ceil(_WANTED_FRAMES / self.frames), _MOST_EPOCHS),
            math.ceil(_FEWEST_STEPS / self.steps_per_epoch),
        )

    @property
    def steps(self) -> int:
        return self.epochs * self.steps_per_epoch

    def frames_shown(self, steps: int) -> int:
        epochs, rest = divmod(steps, self.steps_per_epoch)
        return epochs * self.frames + rest * self.stage.batch_size

    def slices(self) -> Iterator[tuple[range, float]]:
        """Runs of steps, each with its learning rate. They depend on no device or clock."""
        # Frames too few to fill a batch give a noisier gradient, so the rate falls with them.
        rate = self.stage.learning_rate * min(self.frames / self.stage.batch_size, 1)
        total = self.steps
        longest = min(_FRAMES_PER_SLICE // self.stage.batch_size, total // 16)
        length = max(longest // _STEPS_PER_GRAPH, 1) * _STEPS_PER_GRAPH
        for start in range(0, total, length):
            stop = min(start + length, total)
            cosine = (1 + math.cos(math.pi * (start + stop) / (2 * total))) / 2
            share = cosine if self.stage.decay == "cosine" else 1
            yield range(start, stop), rate * share

    def share_after(self, checks: Sequence[Mark]) -> float:
        """The share of the rate that these losses leave: a tenth for each plateau (Mun, Sec. 3).

        It is 0 once the stage is to stop.
        """
        plateaus, best, since = 0, math.inf, 0
        for step, loss in checks:
            if loss < best - _LEAST_GAIN:
                best, since = loss, step
            elif step - since >= _PATIENCE:
                plateaus, since = plateaus + 1, step
        if plateaus > _MOST_CUTS and stops_early(self.stage):
            return 0
        return 0.1 ** min(plateaus, _MOST_CUTS)
