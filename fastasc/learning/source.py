"""What a run takes over from another model: Mun's transfer of mid-level features (Sec. 2.1)."""

from dataclasses import dataclass
from typing import Self

from fastasc.backend.values import Network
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
