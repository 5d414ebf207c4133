"""A Gaussian for each class among a front end's rows, and a row's distances from them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from fastasc.backend.cpu.linear import gram, inverse_cholesky, product
from fastasc.backend.texture import DYNAMICS
from fastasc.backend.values import Array, Floats, Indices, Layer, Network, require
from fastasc.frontend.rows import WIDEST_PLAIN_ROW, Rows
from fastasc.learning.predictor import NetworkPredictor

_GAIN = 7.0
"""The deviation, in decibels, that the covariances allow in a sound's level."""
_RESIDUAL_SHARE = 0.03
_DYNAMICS = len(DYNAMICS)
_LEAST_DEVIATION, _LEAST_VARIANCE = 0.5, 0.15
"""Of dynamics, before and after whitening: steady classes hardly vary in them."""
_VALUES_AN_AXIS = 9
"""The whole covariance of wide rows would be slow to fit, so it has an axis for so many values."""


class Distances(NamedTuple):
    """Rows × classes of squared Mahalanobis distances, as arrays or as ONNX's tensors."""

    whole: Array
    discriminant: Array
    """With little weight on the directions in which the classes' means do not differ."""
    dynamics: Array | None
    """Of a texture's dynamics alone, by each class's own variances. It is a mean over them."""


@dataclass(frozen=True, eq=False)
class Gaussians:
    """The classes share a covariance of clean rows, and may share one of degraded copies.

    A texture's dynamics are few enough for each class to have variances of its own as well.
    """

    means: Floats
    """Classes × width."""
    whitenings: Floats
    """Covariances × width × axes. Each turns its covariance into the identity."""
    dynamics: Floats | None = None
    """Covariances × (dynamics + classes) × dynamics: a whitening, and variances after it."""

    def __post_init__(self) -> None:
        width = self.means.shape[1:]
        require(
            self.means.ndim == 2 and self.whitenings.shape[:-1] in ((1, *width), (2, *width)),
            "The Gaussians' means and whitenings do not fit together.",
        )
        if (own := self.dynamics) is not None:
            shape = len(self.whitenings), _DYNAMICS + len(self.means), _DYNAMICS
            require(
                own.shape == shape and width[0] > _DYNAMICS and own[:, _DYNAMICS:].min() > 0,
                "The Gaussians of the dynamics do not fit the others.",
            )

    @classmethod
    def of(cls, kind: Rows, shrinkage: float, *samples: tuple[Floats, Indices]) -> Self:
        """From clean rows with their classes, and then any degraded ones with theirs.

        ``shrinkage`` is added to each standardised variance.
        """
        clean, labels = samples[0]
        means = _class_means(clean, labels)
        deviation = np.hypot(clean.std(axis=0), kind.resolution)
        scale = 1 / deviation.clip(0.1 * deviation.mean() or 1)
        axes, whitenings, dynamics = None, [], []
        for rows, classes in samples:
            offsets, gain = means[classes], _GAIN * kind.decibel * scale
            np.subtract(rows, offsets, out=offsets)
            offsets *= scale
            if axes is None and kind.width > WIDEST_PLAIN_ROW:
                axes = _main_axes(offsets, (means - means.mean(axis=0)) * scale)
            if kind.dynamics:
                dynamics.append(_of_dynamics(offsets, classes, scale, shrinkage))
            if axes is not None:
                offsets, gain = product(offsets, axes), product(gain[None], axes)[0]
            added = np.outer(gain, gain)
            added[np.diag_indices_from(added)] += shrinkage
            own = _whitening(offsets, added)
            whitenings.append(scale[:, None] * (own if axes is None else product(axes, own)))
        of_dynamics = np.array(dynamics, np.float32) if dynamics else None
        return cls(means, np.array(whitenings, np.float32), of_dynamics)

    @cached_property
    def projector(self) -> NetworkPredictor:
        """A linear network that does the products for ``distances`` on the kernels.

        For each covariance it gives the whitened row, that row's coordinates in the span of the
        whitened means, and what each mean adds to its squared distance. Last come any whitened
        dynamics, again for each covariance.
        """
        centre, weights, biases = self.means.mean(axis=0), [], []
        for whitening in self.whitenings:
            means = product(self.means - centre, whitening)
            dots, products = gram(means.T), product(whitening, means.T)
            ridge = 1e-4 * (dots.diagonal().max() + 1) * np.eye(len(dots), dtype=np.float32)
            weights += [whitening, product(products, inverse_cholesky(dots + ridge)), -2 * products]
            biases += [np.zeros(sum(means.shape), np.float32), dots.diagonal()]
        for own in () if self.dynamics is None else self.dynamics:
            weights.append(np.pad(own[:_DYNAMICS], ((len(centre) - _DYNAMICS, 0), (0, 0))))
            biases.append(np.zeros(_DYNAMICS, np.float32))
        layer = Layer(np.hstack(weights), np.concatenate(biases))
        return NetworkPredictor(
            Network(centre, np.ones_like(centre), 1, (layer,), (layer.outputs,))
        )

    def distances(self, projected: Array) -> list[Distances]:
        """Under each covariance, from the outputs of the ``projector``."""
        classes, (count, _, width), found = len(self.means), self.whitenings.shape, []
        for index in range(count):
            own = projected[:, index * (width + 2 * classes) :]
            white, spanned = own[:, :width], own[:, width : width + classes]
            by_class = own[:, width + classes : width + 2 * classes]
            length, inner = ((x * x).sum(axis=1, keepdims=True) for x in (white, spanned))
            reduced = inner + (length - inner) * _RESIDUAL_SHARE
            # Rounding can take a distance of 0 below it.
            whole, discriminant = (abs(by_class + x) + 1e-3 for x in (length, reduced))
            dynamics = None
            if self._quadratics:
                start = count * (width + 2 * classes) + index * _DYNAMICS
                x = projected[:, start : start + _DYNAMICS]
                squares, values, constants = self._quadratics[index]
                dynamics = np.vecmat(x * x, squares) + np.vecmat(x, values) + constants
            found.append(Distances(whole, discriminant, dynamics))
        return found

    @cached_property
    def _quadratics(self) -> list[tuple[Floats, Floats, Floats]]:
        """For each covariance, the coefficients of each class's distance in whitened dynamics."""
        offsets, found = (self.means - self.means.mean(axis=0))[:, -_DYNAMICS:], []
        for own in () if self.dynamics is None else self.dynamics:
            whitening, variances = np.split(own, [_DYNAMICS])
            means, weights = np.vecmat(offsets, whitening).T, 1 / (_DYNAMICS * variances.T)
            found.append((weights, -2 * means * weights, (means**2 * weights).sum(axis=0)))
        return found


def _class_means(rows: Floats, labels: Indices) -> Floats:
    return np.array([rows[labels == label].mean(axis=0) for label in range(labels.max() + 1)])


def _of_dynamics(offsets: Floats, classes: Indices, scale: Floats, shrinkage: float) -> Floats:
    """One of ``Gaussians.dynamics``. Each class's variances go half way to the classes' mean."""
    offsets, scale = np.ascontiguousarray(offsets[:, -_DYNAMICS:]), scale[-_DYNAMICS:]
    floors = shrinkage * (1 + (_LEAST_DEVIATION * scale) ** 2)
    whitening = _whitening(offsets, np.diag(floors))
    variances = _class_means(product(offsets, whitening) ** 2, classes)
    shrunk = (variances + variances.mean(axis=0)) / 2 + _LEAST_VARIANCE
    return np.vstack([scale[:, None] * whitening, shrunk])


def _whitening(offsets: Floats, added: Array) -> Floats:
    return inverse_cholesky(gram(offsets) / len(offsets) + added)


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
