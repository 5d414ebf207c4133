"""What a run takes over from another model: Mun's transfer of mid-level features (Sec. 2.1)."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fastasc.backend.values import Floats, Layer, Network
from fastasc.learning.weights import Weights


@dataclass(frozen=True, eq=False)
class Source:
    weights: Weights
    """Its normaliser and the hidden layers that are kept, without a head."""
    trained_on: frozenset[int]
    """The fingerprints of the clips that those have learnt from."""

    @classmethod
    def of(cls, network: Network, layers: int, trained_on: frozenset[int]) -> Self:
        kept = network.layers[:layers]
        return cls(Weights(network.mean, network.scale, network.context, kept, {}), trained_on)

    def renormalised(self, mean: Floats, scale: Floats, share: float) -> Weights:
        """The same function, under a target's normaliser with a share of the source's variance.

        Under the source's own, SGD would be slow to learn from what varies little in the target.
        """
        old, (first, *rest) = self.weights, self.weights.hidden
        scale = np.power(share / old.scale**2 + (1 - share) / scale**2, -0.5)
        stretch, shift = np.tile([old.scale / scale, old.scale * (mean - old.mean)], old.context)
        bias = first.bias + np.einsum("i,io->o", shift, first.weights)  # BLAS may use threads
        first = Layer(first.weights * stretch[:, None], bias)
        return replace(old, mean=mean, scale=scale, hidden=(first, *rest))

    @property
    def widths(self) -> tuple[int, ...]:
        return tuple(layer.outputs for layer in self.weights.hidden)

    @property
    def digest(self) -> str:
        from hashlib import blake2b  # prediction does not pay for the import

        digest = blake2b(digest_size=4)
        for layer in self.weights.hidden:
            digest.update(layer.weights.data)
        return digest.hexdigest()
