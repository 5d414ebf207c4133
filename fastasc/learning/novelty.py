"""A predictor that also says how unlike its training clips a sound is.

Each class gets a Gaussian among the rows, and one among the outputs of the last hidden layer. A
known sound lies much nearer to one class than to the others, and a stranger does not: novelty is
that ratio of Mahalanobis distances, after Ren et al. (2021). The rows' Gaussians learn from clean
clips alone, so they also give back the fine detail that a network learns to ignore among degraded
copies.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.cpu.linear import inverse_cholesky, product
from fastasc.backend.protocol import Backend
from fastasc.backend.values import Array, Clips, Floats, Indices, Layer, Network, require
from fastasc.data.limits import require_number
from fastasc.learning.predictor import Means, NetworkPredictor, Predictor, run_means, softmax

if TYPE_CHECKING:  # prediction does not pay for the imports
    from fastasc.frontend.rows import Rows
    from fastasc.learning.examples import Examples

_ROW_SHARE = 0.5
"""The weight of the rows' log ratio, beside 1 for that of the hidden layer."""
_DETAIL = 4.0
"""How far a class's logit falls with the logarithm of the row's squared distance from it."""
_ROW_SHRINKAGE, _HIDDEN_SHRINKAGE = 0.3, 0.1
"""Added to each standardised variance, since a few hundred clips cannot settle a covariance."""
_GAIN = 7.0
"""The deviation, in decibels, that the rows' Gaussians allow in a sound's level."""
_ROWS_TO_FIT, _ROWS_TO_CHECK, _WIDEST_ROW = 3072, 256, 1024
_KNOWN_KEPT, _COPIES_KEPT = 0.925, 0.6
_LOWEST_THRESHOLD = -0.55
"""Textures that lie this much nearer to one of many classes are known, whatever the clips show."""
_MOST_DOUBT, _DOUBT_SLOPE = 0.7, 13
_TINY = 1e-6


@dataclass(frozen=True, eq=False)
class Gaussians:
    """A Gaussian for each class, all with one covariance."""

    centre: Floats
    whitening: Floats
    """Width × width. Under ``(x - centre) @ whitening`` the covariance is the identity."""
    means: Floats
    """Classes × width, whitened."""

    def __post_init__(self) -> None:
        width = self.centre.shape
        require(
            self.whitening.shape == width * 2 and self.means.shape[1:] == width,
            "The Gaussians' centre, whitening and means do not fit together.",
        )

    @classmethod
    def of(
        cls, rows: Floats, labels: Indices, shrinkage: float, resolution: float, jitter: Array = 0
    ) -> Self:
        """``jitter`` is one more deviation that all classes have, along that direction."""
        deviation = np.hypot(rows.std(axis=0), resolution)
        scale = 1 / deviation.clip(0.1 * deviation.mean() or 1)
        means = np.array([rows[labels == label].mean(axis=0) for label in range(labels.max() + 1)])
        offsets, jitter = (rows - means[labels]) * scale, jitter * scale
        covariance = product(offsets.T, offsets) / len(rows) + np.outer(jitter, jitter)
        covariance[np.diag_indices_from(covariance)] += shrinkage
        whitening = scale[:, None] * inverse_cholesky(covariance)
        centre = means.mean(axis=0)
        arrays = centre, whitening, product(means - centre, whitening)
        return cls(*(np.ascontiguousarray(array, np.float32) for array in arrays))

    @cached_property
    def projection(self) -> Floats:
        """From centred values to their whitened values, and those times each class's mean."""
        return np.hstack([self.whitening, np.einsum("iw,cw->ic", self.whitening, self.means)])

    def distances(self, projected: Array) -> Array:
        """Rows × classes: the squared Mahalanobis distances, of arrays or of ONNX's tensors."""
        width = len(self.centre)
        white, products = projected[:, :width], projected[:, width:]
        squares = (white * white).sum(axis=1, keepdims=True)
        return abs(squares - products * 2 + self._squares) + _TINY

    @cached_property
    def _squares(self) -> Floats:
        return np.asarray((self.means**2).sum(axis=1))


@dataclass(frozen=True, eq=False)
class OpenSetPredictor(Predictor):
    """A row's scores are a network's probabilities, and in one more column its log novelty."""

    first: NetworkPredictor
    of_hidden: Gaussians
    of_rows: Gaussians | None
    """None for rows so wide that their covariance would dwarf the network."""
    detail: float
    """How far the rows' Gaussians move the logits. At 0 the probabilities are the network's."""
    threshold: float | None = None
    """The log novelty that is reported as 1. None unless held-out clips have set it."""

    def __post_init__(self) -> None:
        require_number("The weight of detail", self.detail, 0, 1000)
        require_number("The threshold of novelty", self.threshold or 0, -100, 100)
        _, width, classes = self.shape
        require(
            len(self.network.layers) > 1
            and self.of_hidden.means.shape == (classes, self.network.layers[-1].inputs)
            and (not self.of_rows or self.of_rows.means.shape == (classes, width)),
            "The Gaussians do not fit the network.",
        )

    @property
    def network(self) -> Network:
        return self.first.network

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.first.shape

    @property
    def columns(self) -> int:
        return self.shape[2] + 1

    @property
    def arrays(self) -> dict[str, Floats]:
        arrays = self.first.arrays
        for prefix, gaussians in ("hidden", self.of_hidden), ("row", self.of_rows):
            for name in GAUSSIAN_ARRAYS if gaussians else ():
                arrays[f"{prefix}_{name}"] = getattr(gaussians, name)
        return arrays

    @cached_property
    def projectors(self) -> tuple[NetworkPredictor, ...]:
        """Networks whose logits are all that ``combined`` needs, so the kernels do the products.

        The hidden outputs are to be divided by their sum. Since that is linear in them, it is one
        more logit, and the division can wait until after the product.
        """
        *hidden, head = self.network.layers
        projection, centre = self.of_hidden.projection, self.of_hidden.centre
        centred = projection - np.einsum("i,io->o", centre, projection)
        weights = np.hstack([head.weights, np.ones((head.inputs, 1), np.float32), centred])
        last = Layer(weights, np.pad(head.bias, (0, weights.shape[1] - head.outputs)))
        networks = [replace(self.network, layers=(*hidden, last), heads=(last.outputs,))]
        if rows := self.of_rows:
            layer = Layer(rows.projection, np.zeros_like(rows.projection[0]))
            ones = np.ones_like(rows.centre)
            networks.append(Network(rows.centre, ones, 1, (layer,), (layer.outputs,)))
        return tuple(map(NetworkPredictor, networks))

    def combined(self, projected: Sequence[Array]) -> tuple[Array, Array]:
        """Rows' logits and log novelty from their ``projectors``, as arrays or ONNX's tensors."""
        outputs, classes = projected[0], self.shape[2]
        logits, total = outputs[:, :classes], outputs[:, classes : classes + 1]
        ratios = _log_ratios(self.of_hidden.distances(outputs[:, classes + 1 :] / (total + _TINY)))
        if self.of_rows:
            distances = self.of_rows.distances(projected[1])
            logits = logits - np.log(distances) * self.detail
            ratios = ratios + _log_ratios(distances) * _ROW_SHARE
        return logits, ratios.min(axis=1)

    def row_scores(self, backend: Backend, rows: Clips, starts: Indices, lengths: Indices) -> Means:
        projected = [each.logits(backend, rows) for each in self.projectors]
        logits, novelty = self.combined([*map(backend.to_host, projected)])
        scores = np.concatenate([softmax(logits), novelty[:, None]], axis=1)
        return run_means(scores, logits.argmax(axis=1), starts, lengths)

    def novelty(self, means: Array) -> Array | None:
        if self.threshold is None:
            return None
        return np.exp(means.take([self.shape[2]], axis=-1) - self.threshold).reshape(-1)

    def calibrated(self, clips: Sequence[float], copies: Sequence[float]) -> Self:
        """With the threshold that the log novelties of held-out clips and copies call for.

        The fewer the clips, the less they show of how far known sounds stray. The copies keep the
        threshold off classes so uniform that any other microphone would make them strangers.
        """
        known = np.array(clips)
        kept = min(_KNOWN_KEPT * (len(known) + 1) / len(known), 1)
        threshold = np.quantile(known, kept) + 4 * known.std() / len(known)
        if copies:
            lowest = _LOWEST_THRESHOLD * (1 - 1 / self.shape[2])
            threshold = max(threshold, np.quantile(copies, _COPIES_KEPT), lowest)
        return replace(self, threshold=round(float(threshold), 4))


GAUSSIAN_ARRAYS = ("centre", "whitening", "means")


def with_doubt(probabilities: Array, novelty: Array, classes: int) -> Array:
    """The probabilities, with a share spread evenly for the chance that the sound is a stranger.

    Calibration sees only known classes, so it would stay sure of a stranger just under the
    threshold. The order of the classes does not change.
    """
    odds = novelty**_DOUBT_SLOPE
    doubt = odds / (odds + 1) * _MOST_DOUBT
    return probabilities - (probabilities - 1 / classes) * doubt


def with_novelty(
    backend: Backend,
    first: NetworkPredictor,
    kind: Rows,
    examples: Examples,
    labels: NDArray[np.integer],
) -> Predictor:
    """The network with Gaussians of the examples that it learnt from. ``labels`` are their classes.

    A network with no hidden layer stays as it is.
    """
    network = first.network
    if (last_hidden := len(network.layers) - 2) < 0:
        return first
    clean, copies = examples.frames, examples.copies
    rows, classes = _sample(clean, labels, network.context)
    of_rows = None
    if kind.width <= _WIDEST_ROW:
        values = backend.to_host(backend.pack(rows))[rows.offsets[:-1] + rows.lengths // 2]
        of_rows = Gaussians.of(
            values, classes, _ROW_SHRINKAGE, kind.resolution, _GAIN * kind.decibel
        )
    if copies:
        rows, classes = _sample(clean.followed_by(copies), np.tile(labels, 2), network.context)
    hidden = backend.to_host(first.classifier(backend).activations(rows, last_hidden))
    hidden = hidden[rows.offsets[:-1] + rows.lengths // 2]
    shares = hidden / (hidden.sum(axis=1, keepdims=True) + _TINY)
    of_hidden = Gaussians.of(shares, classes, _HIDDEN_SHRINKAGE, 0.15 * float(shares.std()))
    return OpenSetPredictor(first, of_hidden, of_rows, _DETAIL if copies and of_rows else 0.0)


def log_novelty_by_row(backend: Backend, predictor: Predictor, clips: Clips) -> list[float]:
    """Of some of the clips' rows, each on its own."""
    rows, _ = _sample(clips, np.zeros(len(clips), np.int64), predictor.shape[0], _ROWS_TO_CHECK)
    return [*predictor.clip_scores(backend, rows)[0, :, -1]]


def _sample(
    clips: Clips, labels: NDArray[np.integer], context: int, count: int = _ROWS_TO_FIT
) -> tuple[Clips, Indices]:
    """Rows spread evenly over each class, each as a clip with its context, and their classes."""
    most = max(count // (labels.max() + 1), 16)
    owners, places = [], []
    for label in range(labels.max() + 1):
        (members,) = (labels == label).nonzero()
        stops = clips.lengths[members].cumsum()
        picks = np.linspace(0, stops[-1] - 1, min(most, stops[-1])).astype(np.int64)
        owners.append(members[which := stops.searchsorted(picks, "right")])
        places.append(picks - stops[which] + clips.lengths[owners[-1]])
    owner, place = np.concatenate(owners), np.concatenate(places)
    lengths = np.minimum(context, clips.lengths[owner])
    firsts = (place - context // 2).clip(0, clips.lengths[owner] - lengths)
    return Clips(clips.values, clips.starts[owner] + firsts, lengths), labels[owner].astype(
        np.int64
    )


def _log_ratios(distances: Array) -> Array:
    return np.log(distances / distances.mean(axis=1, keepdims=True))
