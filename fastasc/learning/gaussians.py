"""A Gaussian for each class among a front end's rows, and a row's distances from them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from fastasc.backend.cpu.linear import gram, inverse_cholesky, product
from fastasc.backend.values import Array, Floats, Indices, Layer, Network, require
from fastasc.frontend.rows import WIDEST_PLAIN_ROW, Rows
from fastasc.learning.predictor import NetworkPredictor

_GAIN = 7.0
"""The deviation, in decibels, that the covariances allow in a sound's level."""
_RESIDUAL_SHARE = 0.03
_VALUES_AN_AXIS = 9
"""The whole covariance of wide rows would be slow to fit, so it has an axis for so many values."""


class Distances(NamedTuple):
    """Rows × classes of squared Mahalanobis distances, as arrays or as ONNX's tensors."""

    whole: Array
    discriminant: Array
    """With little weight on the directions in which the classes' means do not differ."""


@dataclass(frozen=True, eq=False)
class Gaussians:
    """The classes share a covariance of clean rows, and may share one of degraded copies."""

    means: Floats
    """Classes × width."""
    whitenings: Floats
    """Covariances × width × axes. Each turns its covariance into the identity."""

    def __post_init__(self) -> None:
        width = self.means.shape[1:]
        require(
            self.means.ndim == 2 and self.whitenings.shape[:-1] in ((1, *width), (2, *width)),
            "The Gaussians' means and whitenings do not fit together.",
        )

    @classmethod
    def of(cls, kind: Rows, shrinkage: float, *samples: tuple[Floats, Indices]) -> Self:
        """From clean rows with their classes, and then any degraded ones with theirs.

        ``shrinkage`` is added to each standardised variance.
        """
        clean, labels = samples[0]
        means = np.array([clean[labels == label].mean(axis=0) for label in range(labels.max() + 1)])
        deviation = np.hypot(clean.std(axis=0), kind.resolution)
        scale = 1 / deviation.clip(0.1 * deviation.mean() or 1)
        axes, whitenings = None, []
        for rows, classes in samples:
            offsets, gain = means[classes], _GAIN * kind.decibel * scale
            np.subtract(rows, offsets, out=offsets)
            offsets *= scale
            if axes is None and kind.width > WIDEST_PLAIN_ROW:
                axes = _main_axes(offsets, (means - means.mean(axis=0)) * scale)
            if axes is not None:
                offsets, gain = product(offsets, axes), product(gain[None], axes)[0]
            covariance = gram(offsets) / len(rows) + np.outer(gain, gain)
            covariance[np.diag_indices_from(covariance)] += shrinkage
            own = inverse_cholesky(covariance)
            whitenings.append(scale[:, None] * (own if axes is None else product(axes, own)))
        return cls(means, np.array(whitenings, np.float32))

    @cached_property
    def projector(self) -> NetworkPredictor:
        """A linear network that does the products for ``distances`` on the kernels.

        For each covariance it gives the whitened row, that row's coordinates in the span of the
        whitened means, and what each mean adds to its squared distance.
        """
        centre, weights, biases = self.means.mean(axis=0), [], []
        for whitening in self.whitenings:
            means = product(self.means - centre, whitening)
            dots, products = gram(means.T), product(whitening, means.T)
            ridge = 1e-4 * (dots.diagonal().max() + 1) * np.eye(len(dots), dtype=np.float32)
            weights += [whitening, product(products, inverse_cholesky(dots + ridge)), -2 * products]
            biases += [np.zeros(sum(means.shape), np.float32), dots.diagonal()]
        layer = Layer(np.hstack(weights), np.concatenate(biases))
        return NetworkPredictor(
            Network(centre, np.ones_like(centre), 1, (layer,), (layer.outputs,))
        )

    def distances(self, projected: Array) -> list[Distances]:
        """Under each covariance, from the outputs of the ``projector``."""
        classes, width, found = len(self.means), self.whitenings.shape[2], []
        for index in range(len(self.whitenings)):
            own = projected[:, index * (width + 2 * classes) :]
            white, spanned = own[:, :width], own[:, width : width + classes]
            by_class = own[:, width + classes : width + 2 * classes]
            length, inner = ((x * x).sum(axis=1, keepdims=True) for x in (white, spanned))
            reduced = inner + (length - inner) * _RESIDUAL_SHARE
            # Rounding can take a distance of 0 below it.
            found.append(Distances(*(abs(by_class + x) + 1e-3 for x in (length, reduced))))
        return found


def _main_axes(offsets: Floats, means: Floats) -> Floats:
    """Width × axes: a basis of the class means, and of most of the spread around them.

    The spread's axes come from one step of subspace iteration, which starts at some of the rows.
    """

    def orthonormal(columns: Floats) -> Floats:
        """Or shorter, where they depend on each other."""
        columns = columns / np.linalg.norm(columns, axis=0).clip(1e-6)
        ridge = 1e-3 * np.eye(columns.shape[1], dtype=np.float32)
        return product(columns, inverse_cholesky(gram(columns) + ridge))

    most = offsets.shape[1] // _VALUES_AN_AXIS
    start = orthonormal(offsets[:: -(-len(offsets) // most)].T)
    return orthonormal(np.hstack([product(offsets.T, product(offsets, start)), means.T]))
