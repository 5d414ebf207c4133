"""A predictor that also says how unlike its training clips a sound is.

A known sound lies much nearer to one class's Gaussian than to the others, as in the relative
Mahalanobis distance of Ren et al. (2021), and its hidden units agree on that class. A stranger
does neither, and seldom moves and repeats as that class does. The Gaussians also tell a clean
sound from a degraded one, and for a clean one they give back the fine timbre that a network learns
to ignore among degraded copies.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from fastasc.backend.protocol import Backend
from fastasc.backend.values import Array, Clips, Floats, Indices, Layer, Network, require
from fastasc.data.limits import require_number
from fastasc.data.taxonomy import Taxonomy
from fastasc.frontend.rows import WIDEST_PLAIN_ROW, Rows
from fastasc.learning.gaussians import Distances, Gaussians
from fastasc.learning.predictor import Means, NetworkPredictor, Predictor, run_means, softmax

if TYPE_CHECKING:  # prediction does not pay for the imports
    from fastasc.learning.examples import Examples

_DISTANCE_WEIGHT, _AGREEMENT_WEIGHT, _WIDE_AGREEMENT_WEIGHT = 0.3, 1.0, 0.5
_NEAREST, _USUAL, _FAR = 0.05, 0.65, 1.7
"""Distances in dynamics."""
_SHARE_BEYOND, _RELATIVE_WEIGHT = 0.06, 0.6
_CLEAN_RATIO, _CLEAN_SLOPE = 1.8, 10
"""A row is as likely degraded as clean if the clean covariance puts it so many times as far off."""
_LOGIT_SCALE = 12
"""Brings the logarithms of squared distances to the size of a network's logits."""
_DETAIL, _HIGH_DETAIL = 0.25, 0.85
_ROWS_TO_FIT, _COPIES_TO_FIT, _ROWS_TO_CHECK = 3072, 1536, 256
_COPIES_KEPT = 0.6
_LOWEST_THRESHOLD = -1.0
"""Textures that score under this among many classes are known, whatever the clips show."""
_MOST_DOUBT, _DOUBT_SLOPE = 0.35, 25
"""The ceiling of confidence falls from 1 by so much, and so steeply."""


class _Margins(NamedTuple):
    known_kept: float
    """The share of held-out clips under the threshold. The whole fit keeps more than they show."""
    doubtful: float
    """The novelty at which the ceiling of confidence is half way down."""
    least_gain: float
    """What the high detail must gain, as the network holds better in unforeseen conditions."""


_PLAIN, _WITH_DYNAMICS = _Margins(0.935, 0.8, 0.005), _Margins(0.915, 0.63, 0.015)


class Evidence(NamedTuple):
    """What is known of some rows, as arrays or as ONNX's tensors."""

    log_novelty: Array
    """A value for each row, before any threshold."""
    network_logits: Array
    """Rows × classes."""
    correction: Array
    """What turns those into the Gaussians' logits, times the chance that the row is clean."""

    def logits(self, detail: float) -> Array:
        return self.network_logits + self.correction * detail


@dataclass(frozen=True, eq=False)
class OpenSetPredictor(Predictor):
    """A row's scores are its probabilities, and in one more column its log novelty."""

    first: NetworkPredictor
    gaussians: Gaussians
    detail: float = 0.0
    """The Gaussians' share of a clean row's logits. At 0 the probabilities are the network's."""
    threshold: float | None = None
    """The log novelty that is reported as 1. None unless held-out clips have set it."""

    def __post_init__(self) -> None:
        require_number("The share of detail", self.detail, 0, 1)
        require_number("The threshold of novelty", self.threshold or 0, -100, 100)
        _, width, classes = self.shape
        require(
            len(self.network.layers) > 1 and self.gaussians.means.shape == (classes, width),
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
        gaussians = self.gaussians
        own = {"class_means": gaussians.means, "whitenings": gaussians.whitenings}
        if gaussians.dynamics is not None:
            own["dynamics"] = gaussians.dynamics
        return self.first.arrays | own

    @cached_property
    def projectors(self) -> tuple[NetworkPredictor, ...]:
        """Networks whose outputs are all that ``evidence`` needs, so the kernels do the products.

        The first gives centred logits, and then the size that they would have if all the hidden
        units pulled one way.
        """
        *hidden, head = self.network.layers
        weights, bias = (x - x.mean(axis=-1, keepdims=True) for x in (head.weights, head.bias))
        sizes = np.full_like(weights[:, :1], weights.std())
        last = Layer(np.hstack([weights, sizes]), np.append(bias, np.float32(1)))
        own = NetworkPredictor(replace(self.network, layers=(*hidden, last), heads=(last.outputs,)))
        return own, self.gaussians.projector

    def evidence(self, projected: Sequence[Array]) -> Evidence:
        """From the outputs of the ``projectors``, as arrays or as ONNX's tensors."""
        logits, sizes = projected[0][:, :-1], projected[0][:, -1:]
        clean, *others = self.gaussians.distances(projected[1])
        distances = _log_distances(clean)
        correction = np.log(clean.whole) * -_LOGIT_SCALE - logits
        for degraded in others:
            excess = np.log(clean.whole.min(axis=1) / degraded.whole.min(axis=1) / _CLEAN_RATIO)
            is_clean = (np.tanh(excess * (-_CLEAN_SLOPE / 2)) + 1).reshape(-1, 1) / 2
            theirs = _log_distances(degraded)
            distances, correction = theirs + (distances - theirs) * is_clean, correction * is_clean
        by_class = logits / sizes * -_AGREEMENT_WEIGHT + distances * _DISTANCE_WEIGHT
        if self.shape[1] > WIDEST_PLAIN_ROW:  # a stranger lies off the classes' span too
            by_class = logits / sizes * -_WIDE_AGREEMENT_WEIGHT + _log_ratios(clean.whole)
        return Evidence(by_class.min(axis=1), logits, correction)

    def evidence_of(self, backend: Backend, rows: Clips) -> Evidence:
        """Of each row of the clips, on the host."""
        projected = [each.logits(backend, rows) for each in self.projectors]
        return self.evidence([*map(backend.to_host, projected)])

    def row_scores(self, backend: Backend, rows: Clips, starts: Indices, lengths: Indices) -> Means:
        evidence = self.evidence_of(backend, rows)
        logits = evidence.logits(self.detail)
        scores = np.concatenate([softmax(logits), evidence.log_novelty[:, None]], axis=1)
        return run_means(scores, logits.argmax(axis=1), starts, lengths)

    @property
    def margins(self) -> _Margins:
        return _PLAIN if self.gaussians.dynamics is None else _WITH_DYNAMICS

    @property
    def has_novelty(self) -> bool:
        return self.threshold is not None

    def novelty(self, means: Array) -> Array | None:
        if self.threshold is None:
            return None
        return np.exp(means.take([self.shape[2]], axis=-1) - self.threshold).reshape(-1)

    def with_doubt(self, probabilities: Array, novelty: Array) -> Array:
        """Evened out until the best is under a ceiling that falls with novelty.

        Calibration sees only known classes, so it would stay sure of a stranger just under the
        threshold. The order of the classes does not change.
        """
        half_way = self.margins.doubtful
        doubt = (np.tanh(np.log(novelty / half_way) * (_DOUBT_SLOPE / 2)) + 1) * (_MOST_DOUBT / 2)
        best, even = probabilities.max(axis=0), 1 / self.shape[2]
        excess = best + doubt - 1
        share = (excess + abs(excess)) / ((best - even) * 2 + 1e-6)
        return probabilities - (probabilities - even) * share


def with_novelty(
    backend: Backend, first: NetworkPredictor, kind: Rows, examples: Examples, taxonomy: Taxonomy
) -> Predictor:
    """The network with the Gaussians of its training examples, if it has a hidden layer."""
    if len(first.network.layers) < 2:
        return first
    labels, samples = taxonomy.targets(examples.labels), []
    shrinkage = min(2.5 / len(labels) ** 0.5, 0.4)  # few clips cannot settle a covariance
    most, detail = _ROWS_TO_FIT, _DETAIL
    if kind.width > WIDEST_PLAIN_ROW:
        # The wider the rows, the more a network overfits, and the larger the Gaussians' share.
        most, detail = kind.width // 3, 0.85 if kind.width > 2 * WIDEST_PLAIN_ROW else 0.5
        shrinkage = min(max(150 / len(labels), 0.5), 2)
    for clips, count in (examples.frames, most), (examples.copies, _COPIES_TO_FIT):
        if clips:
            rows, classes = _sample(clips, labels, 1, count)
            samples.append((backend.to_host(backend.pack(rows)), classes))
    return OpenSetPredictor(first, Gaussians.of(kind, shrinkage, *samples), detail)


def calibrated_open_set(
    backend: Backend,
    predictor: OpenSetPredictor,
    folds: Sequence[tuple[OpenSetPredictor, Examples]],
    taxonomy: Taxonomy,
    mean_scores: Callable[[Predictor, Clips], Means],
) -> tuple[OpenSetPredictor, list[Means]]:
    """The predictor with the detail and threshold that suit held-out clips, and their scores.

    Each of the ``folds`` is a predictor like it, and the examples that were kept from that one.
    """
    detail, floor = predictor.detail, -math.inf
    if folds[0][1].copies:
        clean, copies = (_held_out(backend, folds, taxonomy, kind) for kind in ("frames", "copies"))
        # The Gaussians win a large share where classes differ in timbre alone.
        low, high = (
            _brier_score(*clean, share) + _brier_score(*copies, share)
            for share in (_DETAIL, _HIGH_DETAIL)
        )
        detail = _HIGH_DETAIL if high < low - predictor.margins.least_gain else _DETAIL
        # Classes may be so uniform that any other microphone would make them strangers.
        lowest = _LOWEST_THRESHOLD * (1 - 1 / predictor.shape[2])
        floor = max(float(np.quantile(copies[0].log_novelty, _COPIES_KEPT)), lowest)

    means = [mean_scores(replace(own, detail=detail), test.frames) for own, test in folds]
    known = np.concatenate([each[0, :, -1] for each in means])
    # The fewer the clips, the less they show of how far known sounds stray.
    kept = min(predictor.margins.known_kept * (len(known) + 1) / len(known), 1)
    threshold = max(float(np.quantile(known, kept) + 4 * known.std() / len(known)), floor)
    return replace(predictor, detail=detail, threshold=round(threshold, 4)), means


def _held_out(
    backend: Backend,
    folds: Sequence[tuple[OpenSetPredictor, Examples]],
    taxonomy: Taxonomy,
    kind: Literal["frames", "copies"],
) -> tuple[Evidence, Indices]:
    """The evidence of some of the held-out rows of one kind, and their classes."""
    parts = []
    for predictor, test in folds:
        labels, context = taxonomy.targets(test.labels), predictor.shape[0]
        rows, classes = _sample(getattr(test, kind), labels, context, _ROWS_TO_CHECK)
        centres = rows.offsets[:-1] + rows.lengths // 2
        parts.append([*(each[centres] for each in predictor.evidence_of(backend, rows)), classes])
    *evidence, classes = map(np.concatenate, zip(*parts, strict=True))
    return Evidence(*evidence), classes


def _brier_score(evidence: Evidence, classes: Indices, detail: float) -> float:
    """With this share of detail, at the temperature that suits it best."""
    logits = evidence.logits(detail)
    truth = classes[:, None] == np.arange(logits.shape[1])
    errors = (softmax(logits * power) - truth for power in (0.7, 1, 1.4, 2, 2.8))
    return min(float((error**2).sum(axis=1).mean()) for error in errors)


def _sample(clips: Clips, labels: Array, context: int, count: int) -> tuple[Clips, Indices]:
    """Rows spread evenly over each class, each as a clip with its context, and their classes."""
    present = np.unique(labels)
    most = max(count // len(present), 16)
    owners, places = [], []
    for label in present:
        (members,) = (labels == label).nonzero()
        stops = clips.lengths[members].cumsum()
        picks = np.linspace(0, stops[-1] - 1, min(most, stops[-1])).astype(np.int64)
        owners.append(members[which := stops.searchsorted(picks, "right")])
        places.append(picks - stops[which] + clips.lengths[owners[-1]])
    owner, place = np.concatenate(owners), np.concatenate(places)
    lengths = np.minimum(context, clips.lengths[owner])
    firsts = (place - context // 2).clip(0, clips.lengths[owner] - lengths)
    return Clips(clips.values, clips.starts[owner] + firsts, lengths), labels[owner]


def _log_distances(distances: Distances) -> Array:
    ratios = _log_ratios(distances.discriminant)
    if distances.dynamics is None:
        return ratios
    # A cut or a change of sound moves the dynamics far, so a great distance counts for little more.
    own = distances.dynamics + _NEAREST
    bounded = np.tanh(own / _FAR) * _FAR + own * _SHARE_BEYOND
    return ratios + np.log(bounded / _USUAL) + _log_ratios(own) * _RELATIVE_WEIGHT


def _log_ratios(distances: Array) -> Array:
    """Of each class's distance to their mean. The floor keeps copies of one sound from ruling."""
    return np.log(distances / distances.mean(axis=1, keepdims=True) + 0.01)
