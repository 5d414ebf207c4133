"""What scores rows: a network, Gaussian mixtures, or mixtures on a network's outputs."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.mixture import Mixtures
from fastasc.backend.protocol import Backend, Classifier, Densities
from fastasc.backend.values import Array, Clips, Floats, Indices, Network, Scores
from fastasc.errors import InputError
from fastasc.learning.archive import arrays_of
from fastasc.learning.head import LEAST_PROBABILITY, tempered

Decision = Literal["confidence", "votes"]
"""How rows decide a clip's label: by average confidence (Xu's Eq. 3) or by majority vote."""

type Means = NDArray[np.float64]
"""2 × runs × columns, on the host: the mean score of each run of rows, and its shares of votes."""

MIXTURE_ARRAYS = {f"mixture_{name}": name for name in ("weights", "means", "variances")}


def require_decision(decision: str) -> None:
    if decision not in get_args(Decision):
        raise InputError(f"There is no decision {decision!r}: use confidence or votes.")


class Predictor(ABC):
    """It gives each row a score for each class. It belongs to no device, and never changes."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int, int]:
        """The rows that it reads at a time, their width, and the number of classes."""

    @property
    def columns(self) -> int:
        """The number of scores that a row gets: one for each class, and any others after them."""
        return self.shape[2]

    @property
    @abstractmethod
    def arrays(self) -> dict[str, Floats]:
        """What it has learnt, under the names of the model file."""

    @abstractmethod
    def row_scores(self, backend: Backend, rows: Clips, starts: Indices, lengths: Indices) -> Means:
        """The rows' scores, averaged over runs that may be as short as a row.

        The clips lie end to end, and each row's context is of its own clip.
        """

    def clip_scores(self, backend: Backend, rows: Clips) -> Means:
        """The rows' scores, averaged over each clip. The clips may lie anywhere."""
        return self.row_scores(backend, rows, rows.offsets[:-1], rows.lengths)

    def confidence(self, means: Array) -> Array:
        """Uncalibrated probabilities from mean scores, along the last axis."""
        return means

    @property
    def has_novelty(self) -> bool:
        return False

    def novelty(self, means: Array) -> Array | None:
        """How unlike the training clips mean scores are, if it can tell. Above 1 is unknown."""
        return None

    def with_doubt(self, probabilities: Array, novelty: Array) -> Array:
        """A sound's calibrated probabilities, allowing for the chance that it is of no class."""
        return probabilities

    def open_set(self, probabilities: Array, novelty: float | None, limit: float | None) -> Array:
        """The same where sounds are unknown above a ``limit`` of novelty. With None, none is."""
        if novelty is None or limit is None:
            return probabilities
        return self.with_doubt(probabilities, novelty / max(limit, 1e-6))

    def __reduce__(self: Any) -> tuple[Any, ...]:
        """Without what it has laid out for devices."""
        return type(self), tuple(getattr(self, field.name) for field in fields(self))


@dataclass(frozen=True, eq=False)
class NetworkPredictor(Predictor):
    """A row's scores are a network's probabilities."""

    network: Network

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.network.context, self.network.bands, self.network.heads[0]

    @property
    def arrays(self) -> dict[str, Floats]:
        network = self.network
        return {"mean": network.mean, "scale": network.scale} | arrays_of(network.layers)

    @cached_property
    def classifier(self) -> Callable[[Backend], Classifier]:
        """The network on a backend. Laying it out costs more than a short clip, so it is kept."""
        network = self.network
        return lru_cache(maxsize=4)(lambda backend: backend.classifier(network))

    def logits(self, backend: Backend, rows: Clips) -> Array:
        return self.classifier(backend).activations(rows, len(self.network.layers) - 1)

    def outputs(self, backend: Backend, rows: Clips) -> Array:
        """Each row's probabilities, end to end in the backend's memory."""
        return _LINKS[self.network.link](self.logits(backend, rows))

    def row_scores(self, backend: Backend, rows: Clips, starts: Indices, lengths: Indices) -> Means:
        logits = backend.to_host(self.logits(backend, rows))
        return run_means(_LINKS[self.network.link](logits), logits.argmax(axis=1), starts, lengths)

    def clip_scores(self, backend: Backend, rows: Clips) -> Means:
        return _on_host(backend, self.classifier(backend).score(rows))  # it stores no row's scores


@dataclass(frozen=True, eq=False)
class MixturePredictor(Predictor):
    """A row's scores are its log-likelihoods under a Gaussian mixture for each class."""

    mixtures: Mixtures

    @property
    def shape(self) -> tuple[int, int, int]:
        return 1, self.mixtures.dims, self.mixtures.classes

    @property
    def arrays(self) -> dict[str, Floats]:
        return {key: getattr(self.mixtures, name) for key, name in MIXTURE_ARRAYS.items()}

    @cached_property
    def _densities(self) -> Callable[[Backend], Densities]:
        mixtures = self.mixtures
        return lru_cache(maxsize=4)(lambda backend: backend.mixtures(mixtures))

    def row_scores(self, backend: Backend, rows: Clips, starts: Indices, lengths: Indices) -> Means:
        return self.clip_scores(backend, Clips(rows.values, starts, lengths))

    def clip_scores(self, backend: Backend, rows: Clips) -> Means:
        return _on_host(backend, self._densities(backend).score(rows))

    def confidence(self, means: Array) -> Array:
        return softmax(means)  # of an average row: the likelihood of them all is far too sure


@dataclass(frozen=True, eq=False)
class TandemPredictor(Predictor):
    """Mixtures score a network's probabilities, which they model better than its logits."""

    first: NetworkPredictor
    second: MixturePredictor

    def __post_init__(self) -> None:
        if {*self.second.shape[1:]} != {self.first.shape[2]}:
            raise InputError("The mixtures do not fit the network's outputs.")

    @property
    def network(self) -> Network:
        return self.first.network

    @property
    def mixtures(self) -> Mixtures:
        return self.second.mixtures

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.first.shape

    @property
    def arrays(self) -> dict[str, Floats]:
        return self.first.arrays | self.second.arrays

    def row_scores(self, backend: Backend, rows: Clips, starts: Indices, lengths: Indices) -> Means:
        outputs = self.first.outputs(backend, rows)
        return self.second.clip_scores(backend, Clips(outputs, starts, lengths))

    def confidence(self, means: Array) -> Array:
        return self.second.confidence(means)


def predictor_of(network: Network | None, mixtures: Mixtures | None = None) -> Predictor:
    """The predictor that is made of a network, of mixtures, or of both."""
    if network and mixtures:
        return TandemPredictor(NetworkPredictor(network), MixturePredictor(mixtures))
    if network:
        return NetworkPredictor(network)
    if mixtures:
        return MixturePredictor(mixtures)
    raise InputError("A model needs a network, mixtures or both.")


def run_means(scores: Floats, winners: Indices, starts: Indices, lengths: Indices) -> Means:
    """Of rows' scores, and of the votes for each row's winner, over these runs of rows."""
    by_row = np.zeros((2, *scores.shape))
    by_row[0], by_row[1, np.arange(len(scores)), winners] = scores, 1
    firsts = np.add.accumulate(lengths) - lengths
    if np.count_nonzero(moves := starts - firsts):  # the runs overlap, or leave gaps
        by_row = by_row[:, np.arange(lengths.sum()) + moves.repeat(lengths)]
    sums = np.add.reduceat(by_row[:, : firsts[-1] + lengths[-1]], firsts, axis=1)
    return np.asarray(sums / lengths[:, None])


def _on_host(backend: Backend, scores: Scores) -> Means:
    return np.array([backend.to_host(scores.confidence), backend.to_host(scores.votes)], float)


def softmax(logs: Array) -> Array:
    """Wherever the array lives. No share is 0, so a high temperature can raise any of them."""
    behind = logs - logs.max(axis=-1, keepdims=True)
    return tempered(np.exp(np.maximum(behind, math.log(LEAST_PROBABILITY))), 1)


def _sigmoid(logits: Array) -> Array:
    return 1 / (1 + np.exp(-logits.clip(math.log(LEAST_PROBABILITY))))


_LINKS = {"softmax": softmax, "sigmoid": _sigmoid}
