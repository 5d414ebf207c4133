"""Training batches as plain matrices, for a device that cannot hold the frames."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.cpu.machine import Machine
from fastasc.backend.values import Floats, Training

_shared_machine = cache(Machine)


def gather_batches(
    training: Training, first_step: int, steps: int
) -> tuple[Floats, NDArray[np.int32]]:
    """The inputs of some steps, as the first layer sees them, and each row's clip and partner's.

    The rows that a short batch lacks are zeros, of clip -1.
    """
    machine, rows = _shared_machine(), steps * training.batch_size
    inputs = np.empty((rows, training.network.layers[0].inputs), np.float32)
    clips = np.empty((rows, 2), np.int32)
    gather = machine.kernels.Gather(
        training.frames,
        training.network,
        training.batch_size,
        inputs[None],  # a single panel, as wide as the matrix
        clips,
        training,
    )
    machine.team.complete(gather, first_step)
    return inputs, clips
