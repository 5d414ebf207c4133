"""Each kind of row in ONNX."""

from functools import partial, singledispatch
from typing import Any

import numpy as np

from fastasc.backend.cepstra import DELTA_FRAMES
from fastasc.backend.multiscale import GROUP, Pool, Pools
from fastasc.backend.texture import LONGEST_WINDOW
from fastasc.errors import InputError
from fastasc.frontend.rows import EDGE_FRAMES, Embeddings, Frames, Mfccs, Multiscale, Rows, Textures
from fastasc.onnx.graph import Tensor, concatenate, in_blocks
from fastasc.onnx.texture import textures

_MFCCS_PER_BLOCK = 512


@singledispatch
def rows_of(kind: Rows, frames: Tensor) -> Tensor:
    """The rows of one whole clip's frames."""
    raise InputError(f"A model whose rows are {type(kind).__name__} cannot be exported.")


@rows_of.register
def _frames(kind: Frames, frames: Tensor) -> Tensor:
    return frames


@rows_of.register
def _embeddings(kind: Embeddings, frames: Tensor) -> Tensor:
    return _pooled(frames, kind.pools)


@rows_of.register
def _mfccs(kind: Mfccs, frames: Tensor) -> Tensor:
    layout = kind.layout
    coefficients, count = frames @ layout.basis, frames.length
    last_start = (count - DELTA_FRAMES).op("Max", 0)

    def row(frame: Tensor) -> Tensor:
        start = (frame - DELTA_FRAMES // 2).within(last_start + 1)
        around = coefficients.take((start + np.arange(DELTA_FRAMES)).within(count))
        return concatenate([coefficients.take(frame), around.like(layout.slopes) @ around], axis=1)

    return in_blocks(row, count.arange(), _MFCCS_PER_BLOCK, layout.width)


@rows_of.register
def _textures(kind: Textures, frames: Tensor) -> Tensor:
    layout, window, hop = kind.layout, kind.window, kind.stride
    length = frames.length.op("Min", window)
    last_start = frames.length - length
    count = (last_start + (hop - 1)) // hop + 1
    starts = (count.arange() * hop).op("Min", last_start)
    texture = partial(textures, frames, layout)
    rows = in_blocks(partial(texture, length), starts, LONGEST_WINDOW // window, layout.width)

    # The last window without its edges is always made, and kept only if it is wanted.
    long_enough = (length > 4 * EDGE_FRAMES).astype(np.int64)
    edge = long_enough * EDGE_FRAMES
    trimmed = texture(length - edge * 2, (last_start + edge).reshape(1, 1))
    return concatenate([rows, trimmed[: long_enough * (count < 3).astype(np.int64)]])


@rows_of.register
def _multiscale(kind: Multiscale, frames: Tensor) -> Tensor:
    return kind.layout.rows(frames, _pooled, partial(_contrasts, kind.bands))


def _pooled(frames: Tensor, pools: Pools) -> Tensor:
    """With the time last and the edges repeated, each pool is one of ONNX's own."""
    count, stride = frames.length, pools.stride
    last = (count - 1) // stride * stride
    by_column = frames.op("Transpose")

    def pooled(pool: Pool) -> Tensor:
        kind, columns, first, taps, step = pool
        own = by_column[columns.start : columns.stop]

        def taps_from(start: int) -> Tensor:
            times = (last + ((taps - 1) * step + 1)).arange() + start
            return own.take(times.within(count), axis=1).reshape(1, len(columns), -1)

        x, window = taps_from(first), {"kernel_shape": [taps], "strides": [stride]}
        if kind in ("max", "min"):
            sign = -1 if kind == "min" else 1
            return (x * sign).op("MaxPool", dilations=[step], **window) * sign
        assert step == 1, "ONNX's average has no dilation before opset 19."
        if kind == "flux":
            x = abs(x - taps_from(first - 1))
        elif kind in ("rise", "fall"):
            x = (x - taps_from(first - taps)) * (1 if kind == "rise" else -1)
        mean = x.op("AveragePool", **window) if taps > 1 or stride > 1 else x
        if kind in ("rise", "fall"):
            return mean * mean.op("Relu")
        return mean.op("Sqrt") if kind == "root" else mean

    return concatenate([*map(pooled, pools.pools)], axis=1).reshape(pools.width, -1).op("Transpose")


def _contrasts(count: int, cells: Tensor, background: Tensor) -> Tensor:
    """By the formulas of ``contrast.h``."""
    levels, flux, bands = cells[:, :count], cells[:, count:], np.arange(count)
    now = ((levels - background - 0.8).op("Relu") + 0.25).op("Sqrt")
    before = now.take((now.length.arange() - 1).within(now.length))
    floor = background.mean(axis=1, keepdims=True)

    def grouped(values: Tensor, size: int = GROUP) -> Tensor:
        return values @ (np.eye(count // size)[bands // size] / size)

    def moved(gap: int) -> Any:
        return np.eye(count)[:, (bands + gap).clip(0, count - 1)]

    glide = grouped(((now + before) @ (moved(1) - moved(-1))) * (now - before))
    ripples = (abs(now @ (moved(gap) - 2 * moved(0) + moved(-gap))) for gap in (1, 2, 4))
    return concatenate(
        [
            now,
            *(grouped(now, size) for size in (2, 4, GROUP)),
            grouped(levels - floor, 2),
            *map(grouped, (background - floor, flux, *ripples)),
            glide.op("Relu"),
            (glide * -1).op("Relu"),
        ],
        axis=1,
    )
