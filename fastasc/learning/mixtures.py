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
    """``targets`` has each clip's class. ``advance`` is told of each class's iterations."""
    fitted = []
    for label in range(targets.max() + 1):
        own = frames.take(np.flatnonzero(targets == label))
        mixture = _seeded(_sample(backend, own, rng), components, least_variance, rng)
        floor = np.full(mixture.dims, least_variance, np.float64)
        mixture = backend.mixtures(mixture).em(own, floor, iterations)
        advance(iterations)
        fitted.append((mixture.weights, mixture.means, mixture.variances))
    return Mixtures(*map(np.concatenate, zip(*fitted, strict=True)))


def _sample(backend: Backend, frames: Clips, rng: np.random.Generator) -> NDArray[np.float64]:
    positions = rng.choice(frames.total, min(frames.total, _FRAMES_FOR_SEEDS), replace=False)
    clips = frames.offsets.searchsorted(positions, "right") - 1
    rows = frames.starts[clips] + positions - frames.offsets[clips]
    return backend.to_host(backend.pack(Clips(frames.values, rows, np.ones_like(rows)))).astype(
        float
    )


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
    return Mixtures.one(np.full(components, 1 / components), np.array(means), variances)
