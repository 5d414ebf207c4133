"""Fits a Gaussian mixture to each class by expectation-maximisation, on any backend."""

from __future__ import annotations  # numpy.random is slow to import

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.mixture import Mixtures
from fastasc.backend.protocol import Backend
from fastasc.backend.values import Clips, Floats

type Floor = float | Floats
"""The least variance of all dims, or of each. It is also the unit in which seeds lie apart."""

_FRAMES_FOR_SEEDS = 2048
_LEAST_COUNT = 1e-6
"""Of frames. It keeps a component that has lost them all in place, with next to no weight."""


def fit_mixtures(
    backend: Backend,
    frames: Clips,
    targets: NDArray[np.int32],
    *,
    components: int,
    iterations: int,
    least_variance: Floor,
    rng: np.random.Generator,
    advance: Callable[[int], None],
) -> Mixtures:
    """``targets`` has each clip's class. ``advance`` is told of each iteration of each class."""
    fitted = []
    for label in range(targets.max() + 1):
        own = frames.take(np.flatnonzero(targets == label))
        mixture = _seeded(_sample(backend, own, rng), components, least_variance, rng)
        for _ in range(iterations):
            mixture = em_step(backend, own, mixture, least_variance)
            advance(1)
        fitted.append((mixture.weights, mixture.means, mixture.variances))
    return Mixtures(*map(np.concatenate, zip(*fitted, strict=True)))


def em_step(backend: Backend, frames: Clips, mixture: Mixtures, least_variance: Floor) -> Mixtures:
    moments = backend.mixtures(mixture).moments(frames)
    counts = moments.counts.clip(_LEAST_COUNT)
    shifts = moments.offsets / counts[:, None]
    variances = (moments.squares / counts[:, None] - shifts**2).clip(least_variance)
    return _one_mixture(counts / counts.sum(), mixture.means[0] + shifts, variances)


def _sample(backend: Backend, frames: Clips, rng: np.random.Generator) -> NDArray[np.float64]:
    positions = rng.choice(frames.total, min(frames.total, _FRAMES_FOR_SEEDS), replace=False)
    clips = frames.offsets.searchsorted(positions, "right") - 1
    rows = frames.starts[clips] + positions - frames.offsets[clips]
    return backend.to_host(frames.values[rows]).astype(np.float64)


def _seeded(
    sample: NDArray[np.float64], components: int, least_variance: Floor, rng: np.random.Generator
) -> Mixtures:
    """k-means++ (Arthur and Vassilvitskii, 2007): seeds are drawn far from the earlier ones."""
    means, distances = [], np.full(len(sample), np.inf)
    for _ in range(components):
        odds = distances / distances.sum() if 0 < distances.sum() < np.inf else None
        means.append(sample[rng.choice(len(sample), p=odds)])
        distances = np.minimum(distances, ((sample - means[-1]) ** 2 / least_variance).sum(axis=1))
    variances = np.tile(sample.var(axis=0).clip(least_variance), (components, 1))
    return _one_mixture(np.full(components, 1 / components), np.array(means), variances)


def _one_mixture(*parameters: NDArray[np.floating]) -> Mixtures:
    return Mixtures(*(values[None].astype(np.float32) for values in parameters))
