"""Textures in ONNX: the windows of ``TextureReader`` and the formulas of ``texture.h``."""

from functools import cache, partial

import numpy as np

from fastasc.backend.texture import BANDS_PER_GROUP, LONGEST_WINDOW, STATISTICS, TextureLayout
from fastasc.frontend.rows import EDGE_FRAMES
from fastasc.onnx.graph import Tensor, concatenate, in_blocks

_SIZE_FLOOR, _ENERGY_FLOOR = 0.02, 1e-3
_WIDEST_SPAN = 32
_TIME, _BANDS = 1, 2


def textures(frames: Tensor, layout: TextureLayout, window: int, hop: int) -> Tensor:
    length = frames.length.op("Min", window)
    last_start = frames.length - length
    count = (last_start + (hop - 1)) // hop + 1
    starts = (count.arange() * hop).op("Min", last_start)
    describe = partial(_describe, frames, layout)
    rows = in_blocks(partial(describe, length), starts, LONGEST_WINDOW // window, layout.width)

    # The last window without its edges is always made, and kept only if it is wanted.
    long_enough = (length > 4 * EDGE_FRAMES).astype(np.int64)
    edge = long_enough * EDGE_FRAMES
    trimmed = describe(length - edge * 2, (last_start + edge).reshape(1, 1))
    return concatenate([rows, trimmed[: long_enough * (count < 3).astype(np.int64)]])


def _describe(frames: Tensor, layout: TextureLayout, length: Tensor, starts: Tensor) -> Tensor:
    """A row for each window of one length."""
    x = frames.take(starts + length.arange())
    mean = x.mean(axis=_TIME)
    centred = x - mean.reshape(0, 1, -1)
    times = ((length + 2 * _WIDEST_SPAN).arange() - _WIDEST_SPAN).within(length)
    padded = centred.take(times, axis=_TIME)
    bands = np.arange(layout.bands)

    @cache
    def sums(span: int) -> Tensor:
        half = span // 2
        return sums(half)[:, :-half] + sums(half)[:, half:] if half else padded

    @cache
    def change(span: int) -> Tensor:
        after, before = (sums(span)[:, _WIDEST_SPAN - lag :][:, :length] for lag in (0, span))
        return (after - before) / span

    def ripple(gap: int) -> Tensor:
        identity = np.eye(layout.bands)
        below, above = (identity[:, (bands + step).clip(0, bands[-1])] for step in (-gap, gap))
        return x @ (below - 2 * identity + above)

    def statistic(name: str, size: int = 0) -> Tensor:
        match name:
            case "deviation":
                return _log_size(_mean_product(centred, centred).op("Sqrt"))
            case "peak":
                return centred.max(axis=_TIME)
            case "trough":
                return centred.min(axis=_TIME)
            case "ripple":
                return _log_size(abs(ripple(size)).mean(axis=_TIME))
            case "change":
                return _log_size(abs(change(size)).mean(axis=_TIME))
            case "asymmetry":
                return _mean_product(change(size), abs(change(size))) / _energy(change(size))
            case "coherence":
                own, common = change(size), change(size).mean(axis=_BANDS, keepdims=True)
                return _mean_product(own, common) / (_energy(own) * _energy(common)).op("Sqrt")
        raise NotImplementedError(name)

    by_band = [statistic(name, *map(int, size)) for name, *size in map(str.split, STATISTICS)]
    members = np.eye(layout.groups)[bands // BANDS_PER_GROUP]
    averaging = members / members.sum(axis=0)
    by_group = concatenate(by_band, axis=1).reshape(0, -1, layout.bands) @ averaging
    return concatenate([mean, mean @ layout.cosines, by_group.reshape(0, -1)], axis=1)


def _log_size(size: Tensor) -> Tensor:
    return (size + _SIZE_FLOOR).op("Log")


def _mean_product(first: Tensor, second: Tensor) -> Tensor:
    return (first * second).mean(axis=_TIME)


def _energy(values: Tensor) -> Tensor:
    return _mean_product(values, values) + _ENERGY_FLOOR
