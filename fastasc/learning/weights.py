"""What a stage inherits from the one before, and what it starts afresh."""

from __future__ import annotations  # numpy.random is slow to import

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fastasc.backend.values import Floats, Layer, Network
from fastasc.data.taxonomy import Taxonomy
from fastasc.learning.recipe import Stage

_HEAD_DEVIATION = 0.01
"""Small, so that a new head does not disturb the layers that it is put on."""


@dataclass(frozen=True, eq=False)
class Weights:
    mean: Floats
    scale: Floats
    context: int
    hidden: tuple[Layer, ...]
    heads: Mapping[int, Layer]
    """By level of the taxonomy."""

    def for_stage(self, stage: Stage, taxonomy: Taxonomy, rng: np.random.Generator) -> Weights:
        """Keep the hidden layers, and the heads that the stage shares unless it adds a layer."""

        def fresh(inputs: int, outputs: int, deviation: float) -> Layer:
            weights = rng.standard_normal((inputs, outputs), np.float32) * np.float32(deviation)
            return Layer(weights, np.zeros(outputs, np.float32))

        hidden = list(self.hidden)
        inputs = hidden[-1].outputs if hidden else self.context * len(self.mean)
        for width in stage.hidden[len(hidden) :]:
            hidden.append(fresh(inputs, width, np.sqrt(2 / inputs)))  # He et al., 2015
            inputs = width
        kept = self.heads if len(hidden) == len(self.hidden) else {}
        heads = {
            level: kept.get(level) or fresh(inputs, len(taxonomy.classes(level)), _HEAD_DEVIATION)
            for level in stage.levels
        }
        return Weights(self.mean, self.scale, self.context, tuple(hidden), heads)

    def network(self, levels: Sequence[int]) -> Network:
        """The hidden layers under these heads, side by side."""
        heads = [self.heads[level] for level in levels]
        last = Layer(
            np.concatenate([head.weights for head in heads], axis=1),
            np.concatenate([head.bias for head in heads]),
        )
        classes = tuple(head.outputs for head in heads)
        return Network(self.mean, self.scale, self.context, (*self.hidden, last), classes)

    @classmethod
    def of(cls, network: Network, levels: Sequence[int]) -> Weights:
        """The inverse of ``network``."""
        *hidden, last = network.layers
        edges = np.cumsum(network.heads)[:-1]
        parts = zip(levels, np.hsplit(last.weights, edges), np.split(last.bias, edges), strict=True)
        heads = {level: Layer(weights.copy(), bias) for level, weights, bias in parts}
        return cls(network.mean, network.scale, network.context, tuple(hidden), heads)
