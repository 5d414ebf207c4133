"""How long a stage trains, and at what rates."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from fastasc.learning.recipe import Stage

_WANTED_FRAMES = 1_000_000
_MOST_EPOCHS = 20
_FEWEST_STEPS = 200

_FRAMES_PER_SLICE = 2**14
"""A fraction of a second on a CPU, so that progress and Ctrl-C are prompt."""
_STEPS_PER_GRAPH = 32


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
