"""MFCCs, with their deltas and accelerations, in ONNX."""

import numpy as np

from fastasc.backend.cepstra import DELTA_FRAMES, CepstrumLayout
from fastasc.onnx.graph import Tensor, concatenate, in_blocks

_ROWS_PER_BLOCK = 512


def cepstra(frames: Tensor, layout: CepstrumLayout) -> Tensor:
    coefficients, count = frames @ layout.basis, frames.length
    last_start = (count - DELTA_FRAMES).op("Max", 0)

    def describe(frame: Tensor) -> Tensor:
        start = (frame - DELTA_FRAMES // 2).within(last_start + 1)
        around = coefficients.take((start + np.arange(DELTA_FRAMES)).within(count))
        return concatenate([coefficients.take(frame), around.like(layout.slopes) @ around], axis=1)

    return in_blocks(describe, count.arange(), _ROWS_PER_BLOCK, layout.width)
