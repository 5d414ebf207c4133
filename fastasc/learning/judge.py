"""What scores rows, and how its scores become probabilities."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

import numpy as np

from fastasc.backend.mixture import Mixtures
from fastasc.backend.protocol import Backend
from fastasc.backend.values import Array, Clips, Floats, Network, Scores
from fastasc.errors import InputError
from fastasc.learning.calibration import LEAST_PROBABILITY, sharpened

Decision: TypeAlias = Literal["confidence", "votes"]
"""How frames decide a clip's label: by average confidence (Xu's Eq. 3) or by majority vote."""


def require_decision(decision: str) -> None:
    if decision not in get_args(Decision):
        raise InputError(f"There is no decision {decision!r}: use confidence or votes.")


@dataclass(frozen=True)
class Judge:
    """A network, class mixtures, or class mixtures on a network's logits."""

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
        score = backend.mixtures(self.mixtures).score
        if not self.network:
            return score
        logits = logits_by(backend, self.network)
        return lambda rows: score(Clips.packed(logits(rows), rows.lengths))

    def decide(self, means: Array, decision: Decision, sharpness: float = 1.0) -> Array:
        """Probabilities along the last axis. Votes stay shares of the votes."""
        if decision == "votes":
            return sharpened(means.clip(0), 1)
        if self.mixtures:  # the likelihood of an average row: that of them all is far too sure
            behind = means - means.max(axis=-1, keepdims=True)
            means = np.exp(behind.clip(math.log(LEAST_PROBABILITY)))
        return sharpened(means.clip(0), sharpness)

    @property
    def _network(self) -> Network:
        if not self.network:
            raise InputError("A model needs a network, mixtures or both.")
        return self.network


def logits_by(backend: Backend, network: Network) -> Callable[[Clips], Array]:
    classifier, head = backend.classifier(network), len(network.layers) - 1
    return lambda rows: classifier.activations(rows, head)
