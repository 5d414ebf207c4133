"""Textures in ONNX, by the formulas of ``texture.h`` and ``dynamics.h``."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from fastasc.backend.texture import BANDS_PER_GROUP, LAG_RANGES, STATISTICS, TextureLayout
from fastasc.backend.values import Indices
from fastasc.onnx.graph import Tensor, concatenate

_SIZE_FLOOR, _ENERGY_FLOOR = 0.02, 1e-3
_CHANGE_FLOOR, _VARIANCE_FLOOR, _AMPLITUDE_FLOOR = 0.05, 0.01, 1e-9
_RATIO = 4
_WIDEST_SPAN = 32
_TIME, _BANDS = 1, 2


def textures(frames: Tensor, layout: TextureLayout, length: Tensor, starts: Tensor) -> Tensor:
    """A row for each window of one length."""
    x = logs = frames.take(starts + length.arange())
    peak = logs.max(axis=_BANDS).max(axis=_TIME).reshape(0, 1, 1)
    if exponent := layout.exponent:
        x = (((logs - peak) * exponent).op("Exp") - 1) / exponent + peak
    identity, bands = np.eye(layout.bands), np.arange(layout.bands)
    ripples = {}
    for gap in 1, 2, 4:
        below, above = (identity[:, (bands + step).clip(0, bands[-1])] for step in (-gap, gap))
        ripples[gap] = x @ (below - 2 * identity + above)

    parts = _by_band(x, ripples, layout, length)
    if layout.dynamics:
        amplitudes = ((logs - peak) / 2).op("Exp") + _AMPLITUDE_FLOOR
        parts.append(_contour_statistics(amplitudes, bands, length))
        parts += _rhythms(x.mean(axis=_BANDS), length)
        parts += [_persistence(ripple, lag) for ripple in ripples.values() for lag in (1, 4, 16)]
    return concatenate(parts, axis=1)


def _by_band(
    x: Tensor, ripples: Mapping[int, Tensor], layout: TextureLayout, length: Tensor
) -> list[Tensor]:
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

    def statistic(name: str, size: int = 0) -> Tensor:
        match name:
            case "deviation":
                return _log_size(_mean_product(centred, centred).op("Sqrt"))
            case "peak":
                return centred.max(axis=_TIME)
            case "trough":
                return centred.min(axis=_TIME)
            case "ripple":
                return _log_size(abs(ripples[size]).mean(axis=_TIME))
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
    return [mean, mean @ layout.cosines, by_group.reshape(0, -1)]


def _contour_statistics(amplitudes: Tensor, bands: Indices, length: Tensor) -> Tensor:
    totals = amplitudes.sum(axis=_BANDS, keepdims=True)
    weights, shares = totals / totals.sum(axis=_TIME, keepdims=True), amplitudes / totals
    positions = (bands[:, None] + 0.5) * 10 / len(bands) - 5
    loudness = (totals / totals.max(axis=_TIME, keepdims=True)).op("Log")
    centroid = shares @ positions
    spread = (shares @ positions**2 - centroid * centroid + _VARIANCE_FLOOR).op("Sqrt") * 2
    flatness = (shares * shares).sum(axis=_BANDS, keepdims=True).op("Log") * -2.5
    contours, times = concatenate([loudness, centroid, spread, flatness], _BANDS), length.arange()

    def mean(values: Tensor) -> Tensor:
        return (weights * values).sum(axis=_TIME, keepdims=True)

    def centred(values: Tensor) -> Tensor:
        return values - mean(values)

    after, before = (contours.take((times + lag).within(length), _TIME) for lag in (2, -2))
    size = mean(abs(after - before)) + _CHANGE_FLOOR
    offsets, moment = centred(contours), centred(times.astype(np.float32).reshape(1, -1, 1))
    partners = concatenate([moment, *[offsets[:, :, :1]] * 3], _BANDS)
    variance, theirs = (mean(each * each) + _VARIANCE_FLOOR for each in (offsets, partners))
    statistics = [
        mean(contours),
        variance.op("Log"),
        size.op("Log") * 2,
        mean(after - before) / size * _RATIO,
        mean(offsets * partners) / (variance * theirs).op("Sqrt") * _RATIO,
    ]
    return concatenate(statistics, _TIME).op("Transpose", perm=[0, 2, 1]).reshape(0, -1)


def _rhythms(level: Tensor, length: Tensor) -> list[Tensor]:
    """The highest autocorrelations of the level, and of its change."""
    times, lags = length.arange(), np.arange(LAG_RANGES[-1][1])
    onsets = level - level.take((times - 1).within(length), _TIME)
    found = []
    for series in level - level.mean(axis=_TIME, keepdims=True), onsets:
        padded = series.op("Pad", series.like([0, 0, 0, len(lags)], np.int64))
        products = padded.take(times + lags[:, None], _TIME) @ series.reshape(0, -1, 1)
        by_lag = products / (products[:, :1] + length.astype(np.float32) * _ENERGY_FLOOR) * _RATIO
        found += [by_lag[:, first:stop].max(axis=1) for first, stop in LAG_RANGES]
    return found


def _persistence(ripple: Tensor, lag: int) -> Tensor:
    padded = ripple.op("Pad", ripple.like([0, 0, 0, 0, lag, 0], np.int64))
    products, energy = _mean_product(ripple, padded[:, lag:]), _energy(ripple)
    return products.sum(axis=1, keepdims=True) / energy.sum(axis=1, keepdims=True) * _RATIO


def _log_size(size: Tensor) -> Tensor:
    return (size + _SIZE_FLOOR).op("Log")


def _mean_product(first: Tensor, second: Tensor) -> Tensor:
    return (first * second).mean(axis=_TIME)


def _energy(values: Tensor) -> Tensor:
    return _mean_product(values, values) + _ENERGY_FLOOR
