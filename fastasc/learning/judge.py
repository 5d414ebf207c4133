"""What scores rows, and how its scores become probabilities."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from fastasc.backend.mixture import Mixtures
from fastasc.backend.protocol import Backend
from fastasc.backend.values import Array, Clips, Floats, Network, Scores
from fastasc.errors import InputError
from fastasc.learning.calibration import LEAST_PROBABILITY, sharpened
from fastasc.learning.parts import Part, in_pieces

Decision = Literal["confidence", "votes"]
"""How frames decide a clip's label: by average confidence (Xu's Eq. 3) or by majority vote."""


def require_decision(decision: str) -> None:
    if decision not in get_args(Decision):
        raise InputError(f"There is no decision {decision!r}: use confidence or votes.")


@dataclass(frozen=True)
class Judge:
    """A network, class mixtures, or class mixtures on a network's probabilities."""

    network: Network | None
    mixtures: Mixtures | None = None

    @property
    def classes(self) -> int:
        return self.mixtures.classes if self.mixtures else self._network.heads[0]

    @property
    def context(self) -> int:
        return self.network.context if self.network else 1

    @property
    def parameters(self) -> list[Floats]:
        layers = self.network.layers if self.network else ()
        arrays = [array for layer in layers for array in (layer.weights, layer.bias)]
        if mixtures := self.mixtures:
            arrays += mixtures.weights, mixtures.means, mixtures.variances
        return arrays

    def scoring(self, backend: Backend) -> Callable[[Clips], Scores]:
        """Its scores are means over each clip's rows, so those of blocks can be added up."""
        if not self.mixtures:
            return backend.classifier(self._network).score
        densities, classes = backend.mixtures(self.mixtures), self.classes
        outputs = self.network and outputs_of(backend, self.network)

        def score(rows: Clips) -> Scores:
            sums = np.zeros((2, len(rows), classes))
            for clips, pieces in outputs(rows) if outputs else in_pieces(rows, classes):
                scores = densities.score(pieces)
                means = np.stack([*map(backend.to_host, (scores.confidence, scores.votes))])
                sums[:, clips] += means * pieces.lengths[:, None]
            means = (sums / rows.lengths[:, None]).astype(np.float32)
            return Scores(*backend.concatenate([means]))  # which takes them back to the device

        return score

    def decide(self, means: Array, decision: Decision, sharpness: float = 1.0) -> Array:
        """Probabilities along the last axis. Votes stay shares of the votes."""
        if decision == "votes":
            return sharpened(means.clip(0), 1)
        if self.mixtures:  # the likelihood of an average row: that of them all is far too sure
            means = _softmax(means)
        return sharpened(means.clip(0), sharpness)

    @property
    def _network(self) -> Network:
        if not self.network:
            raise InputError("A model needs a network, mixtures or both.")
        return self.network


def outputs_of(backend: Backend, network: Network) -> Callable[[Clips], Iterator[Part]]:
    """Each row's probabilities, which mixtures model better than logits or a hidden layer."""
    classifier, head = backend.classifier(network), len(network.layers) - 1

    def outputs(rows: Clips) -> Array:
        return _softmax(classifier.activations(rows, head))

    return lambda rows: in_pieces(rows, network.heads[0], outputs, network.context)


def _softmax(logs: Array) -> Array:
    """Wherever the array lives. No share is 0, so a low sharpness can raise any of them."""
    behind = logs - logs.max(axis=-1, keepdims=True)
    return sharpened(np.exp(behind.clip(math.log(LEAST_PROBABILITY))), 1)
