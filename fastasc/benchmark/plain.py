"""Answers in a few lines of NumPy, and the check that a result must pass before it is timed."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import dct

from fastasc.backend.cepstra import DELTA_FRAMES, CepstrumLayout
from fastasc.backend.filters import LOG_FLOOR, MelBank
from fastasc.backend.mixture import Mixtures
from fastasc.backend.texture import LAG_RANGES
from fastasc.backend.values import Array, Clips, Network
from fastasc.errors import DeviceError


def require_close(name: str, actual: Array, expected: Array, tolerance: float = 1e-4) -> None:
    """All of ``actual`` is finite, and its last rows are ``expected``, to a share of their norm."""
    last, error = actual[-len(expected) :], np.nan
    if last.shape == expected.shape and np.isfinite(actual).all():
        error = float(np.linalg.norm(last - expected) / np.linalg.norm(expected))
    if not error <= tolerance:
        raise DeviceError(
            f"{name} gives a wrong result (relative error {error:.2g}, allowed {tolerance:g}), "
            "so it is not timed. Please report this with the output of `fastasc info`."
        )


def logmel(samples: Array, bank: MelBank) -> Array:
    frames = sliding_window_view(np.pad(samples, bank.n_fft // 2), bank.n_fft)[:: bank.hop]
    return np.log(np.abs(np.fft.rfft(frames * bank.window)) ** 2 @ bank.filters.T + LOG_FLOOR)


def cepstra(frames: Array, layout: CepstrumLayout) -> Array:
    coefficients, margin = frames @ layout.basis, DELTA_FRAMES // 2
    slopes = layout.slopes @ sliding_window_view(coefficients, DELTA_FRAMES, axis=0).mT
    inner = slopes.reshape(len(slopes), -1)
    return np.hstack([coefficients, np.pad(inner, ((margin, margin), (0, 0)), "edge")])


def texture(window: Array, exponent: float = 0.0) -> Array:
    """One window's row, in float64."""
    x = _power_law(window, exponent)
    bands, mean, level = np.arange(x.shape[1]), x.mean(axis=0), x.mean(axis=1, keepdims=True)

    def log_size(values: Array) -> Array:
        return np.log(np.abs(values).mean(axis=0) + 0.02)

    def energy(values: Array) -> Array:
        return (values**2).mean(axis=0) + 1e-3

    def asymmetry(own: Array) -> Array:
        return (own * np.abs(own)).mean(axis=0) / energy(own)

    def coherence(own: Array, common: Array) -> Array:
        return (own * common).mean(axis=0) / np.sqrt(energy(own) * energy(common))

    by_band = [
        log_size(x.std(axis=0, keepdims=True)),
        x.max(axis=0) - mean,
        x.min(axis=0) - mean,
        *(log_size(_ripple(x, gap)) for gap in (1, 2, 4)),
        *(log_size(_change(x, span)) for span in (1, 2, 4, 8, 16, 32)),
        *(asymmetry(_change(x, span)) for span in (1, 4, 16)),
        *(coherence(_change(x, span), _change(level, span)) for span in (1, 4, 16)),
    ]
    by_group = [values[first : first + 3].mean() for values in by_band for first in bands[::3]]
    return np.concatenate([mean, dct(mean, norm="ortho"), by_group])


def dynamics(window: Array, exponent: float = 0.0) -> Array:
    """What a texture with dynamics goes on with, in float64."""
    logs, x = np.asarray(window, np.float64), _power_law(window, exponent)
    times, bands = np.arange(len(x)), x.shape[1]
    amplitudes = np.exp((logs - logs.max()) / 2) + 1e-9
    totals = amplitudes.sum(axis=1)
    weights, shares = totals / totals.sum(), amplitudes / totals[:, None]
    positions = (np.arange(bands) + 0.5) * 10 / bands - 5
    loudness, centroid = np.log(totals / totals.max()), shares @ positions
    spread = 2 * np.sqrt((shares * (positions - centroid[:, None]) ** 2).sum(axis=1) + 0.01)
    flatness = -2.5 * np.log((shares**2).sum(axis=1))

    def covariance(first: Array, second: Array) -> Array:
        return weights @ ((first - weights @ first) * (second - weights @ second))

    def statistics(contour: Array, partner: Array) -> list[Array]:
        change = contour[(times + 2).clip(max=times[-1])] - contour[(times - 2).clip(min=0)]
        size = weights @ np.abs(change) + 0.05
        variance, partners = (covariance(each, each) + 0.01 for each in (contour, partner))
        correlation = covariance(contour, partner) / np.sqrt(variance * partners)
        drift = weights @ change / size
        return [weights @ contour, np.log(variance), 2 * np.log(size), 4 * drift, 4 * correlation]

    def autocorrelation(series: Array, lag: int) -> Array:
        return 4 * (series[lag:] * series[:-lag]).sum() / (series**2 + 1e-3).sum()

    level = x.mean(axis=1)
    return np.hstack(
        [
            statistics(loudness, times),
            *(statistics(contour, loudness) for contour in (centroid, spread, flatness)),
            *(
                [max(autocorrelation(series, lag) for lag in range(*lags)) for lags in LAG_RANGES]
                for series in (level - level.mean(), np.diff(level, prepend=level[0]))
            ),
            [autocorrelation(_ripple(x, gap), lag) for gap in (1, 2, 4) for lag in (1, 4, 16)],
        ]
    )


def _power_law(window: Array, exponent: float) -> Array:
    x = np.asarray(window, np.float64)
    return np.expm1(exponent * (x - x.max())) / exponent + x.max() if exponent else x


def _ripple(x: Array, gap: int) -> Array:
    bands = np.arange(x.shape[1])
    return x[:, (bands - gap).clip(min=0)] - 2 * x + x[:, (bands + gap).clip(max=bands[-1])]


def _change(series: Array, span: int) -> Array:
    """At each frame, the mean of the ``span`` frames from it on, less that of those before."""
    frames = np.arange(len(series))[:, None] + np.arange(span)
    after, before = (series[(frames - lag).clip(0, len(series) - 1)] for lag in (0, span))
    return after.mean(axis=1) - before.mean(axis=1)


def stacked(network: Network, frames: Clips) -> Array:
    """A normalised window for every frame."""
    window = np.arange(network.context) - network.context // 2
    rows = [
        start + np.clip(np.arange(length)[:, None] + window, 0, length - 1)
        for start, length in zip(frames.starts, frames.lengths, strict=True)
    ]
    normalised = (frames.values - network.mean) * network.scale
    return normalised[np.concatenate(rows)].reshape(frames.total, -1)


def forward(network: Network, frames: Clips) -> list[Array]:
    """The inputs of each layer, and then the probabilities."""
    values = [stacked(network, frames)]
    for layer in network.layers:
        outputs = values[-1] @ layer.weights + layer.bias
        values.append(_softmax(outputs) if layer is network.layers[-1] else outputs.clip(0))
    return values


def gradient(network: Network, frames: Clips, targets: Array) -> Array:
    """Of the mean cross-entropy against each clip's class, for all the weights end to end."""
    *inputs, deltas = forward(network, frames)
    deltas[np.arange(frames.total), np.repeat(targets, frames.lengths)] -= 1
    by_layer = []
    for layer, below in zip(network.layers[::-1], inputs[::-1], strict=True):
        by_layer.append(below.T @ deltas / frames.total)
        deltas = deltas @ layer.weights.T * (below > 0)
    return np.concatenate(by_layer[::-1], axis=None)


def em_step(frames: Array, mixture: Mixtures) -> Array:
    """The next means, beside the next variances."""
    (weights,), (means,), (variances,) = mixture.weights, mixture.means, mixture.variances
    distances = ((frames[:, None] - means) ** 2 / variances + np.log(variances)).sum(axis=2)
    shares = _softmax(np.log(weights) - distances / 2)
    mean, square = (shares / shares.sum(axis=0)).T @ np.array([frames, frames**2])
    return np.hstack([mean, square - mean**2])


def _softmax(logits: Array) -> Array:
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)
