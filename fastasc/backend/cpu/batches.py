"""Windows of frames as plain matrices."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.cpu.machine import Machine
from fastasc.backend.training import Training
from fastasc.backend.values import Clips, Floats, Window

_shared_machine = cache(Machine)


def gather_batches(
    training: Training, first_step: int, steps: int
) -> tuple[Floats, NDArray[np.int32]]:
    """For a device that cannot hold the frames: some steps' inputs, and each row's two clips.

    The rows that a short batch lacks are zeros, of clip -1.
    """
    machine, frames, size = _shared_machine(), training.frames, training.batch_size
    inputs, clips = _empty_rows(steps * size, training.network)
    gather = machine.kernels.Gather(frames, training.network, size, inputs, clips, training)
    machine.team.complete(gather, first_step)
    return inputs.squeeze(0), clips


def stack(machine: Machine, frames: Clips, window: Window) -> Floats:
    inputs, clips = _empty_rows(frames.total, window)
    machine.team.complete(machine.kernels.Gather(frames, window, frames.total, inputs, clips))
    return inputs.squeeze(0)


def _empty_rows(rows: int, window: Window) -> tuple[Floats, NDArray[np.int32]]:
    """A matrix is a single panel that is as wide as itself."""
    panel = np.empty((1, rows, window.context * window.bands), np.float32)
    return panel, np.empty((rows, 2), np.int32)
