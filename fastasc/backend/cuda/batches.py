"""Frames as the first layer's inputs: training's batches, and the same windows in order."""

from typing import Any

import numpy as np

from fastasc.backend.cuda.kernel import Kernel, Launch, blocks_for
from fastasc.backend.cuda.network import check_indexable, over_window, padded
from fastasc.backend.cuda.runtime import Runtime, on_device, zeros
from fastasc.backend.training import Training
from fastasc.backend.values import Array, Clips, Window

_ROWS_PER_BLOCK = 8


class Gatherer:
    """Without ``training``, all the frames make one batch, in order and unaltered."""

    def __init__(
        self, runtime: Runtime, frames: Clips, window: Window, training: Training | None = None
    ) -> None:
        jitter = training.jitter if training else None
        self._arguments: dict[str, Any] = {
            "frames": on_device(runtime, frames.values),
            "starts": on_device(runtime, frames.starts),
            "offsets": on_device(runtime, frames.offsets),
            "clips": len(frames),
            "bands": window.bands,
            "context": window.context,
            "mean": over_window(runtime, window, window.mean),
            "scale": over_window(runtime, window, window.scale),
            "jitter": over_window(
                runtime, window, np.zeros_like(window.mean) if jitter is None else jitter
            ),
            "shuffles": training is not None,
            "by_frame": training is not None and training.by_frame,
            "batch_size": training.batch_size if training else frames.total,
            "steps_per_epoch": training.steps_per_epoch if training else 1,
            "mixup": training.mixup if training else 0,
            "dropout": training.dropout[0] if training else 0,
            "seed": training.seed if training else 0,
        }

    def launch(self, operand: str, first_step: Array, inputs: Array, row_clips: Array) -> Launch:
        """Fill ``inputs`` with the batches from step ``first_step[0]`` on."""
        rows, width = inputs.shape
        return Kernel.of("gather", 32 * _ROWS_PER_BLOCK, Operand=operand).bind(
            blocks_for(rows, _ROWS_PER_BLOCK),
            **self._arguments,
            inputs=inputs,
            rows=rows,
            width=width,
            first_step=first_step,
            row_clips=row_clips,
        )


def stack(runtime: Runtime, frames: Clips, window: Window) -> Array:
    rows, width = frames.total, window.context * window.bands
    check_indexable(rows, padded(width))
    wide, out = (runtime.empty((rows, columns), np.float32) for columns in (padded(width), width))
    first_step, row_clips = zeros(runtime, 1, np.uint32), runtime.empty((rows, 2), np.int32)
    runtime.launch(Gatherer(runtime, frames, window).launch("float", first_step, wide, row_clips))
    out[:] = wide[:, :width]
    return out
