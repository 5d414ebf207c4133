"""A network's weights between stages: what is inherited, what is new, and what is pretrained."""

from __future__ import annotations  # numpy.random is slow to import

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fastasc.backend.values import Floats, Layer, Link, Network
from fastasc.learning.examples import Examples
from fastasc.learning.head import Head
from fastasc.learning.recipe import Recipe, Stage

_HEAD_DEVIATION = 0.01
"""Small, so that a new head does not disturb the layers that it is put on."""


@dataclass(frozen=True, eq=False)
class Weights:
    """A normaliser of windows of ``context`` rows, hidden layers, and output layers on them."""

    mean: Floats
    scale: Floats
    context: int
    hidden: tuple[Layer, ...] = ()
    outputs: Mapping[int, Layer] = field(default_factory=dict)
    """A layer for each level of the taxonomy that is predicted."""
    pretrained: int = 0
    """How many of the first hidden layers come from another model."""
    new_rate: float = 1.0
    """The share of the learning rate for the layers on top of those."""
    link: Link = "softmax"

    def for_stage(self, stage: Stage, head: Head, rng: np.random.Generator) -> Weights:
        """The weights that a stage starts from.

        It keeps the hidden layers and, unless it adds one, the outputs of the levels it shares.
        """

        def fresh(inputs: int, outputs: int, deviation: float, bias: float = 0.0) -> Layer:
            weights = rng.standard_normal((inputs, outputs), np.float32) * np.float32(deviation)
            return Layer(weights, np.full(outputs, bias, np.float32))

        hidden = list(self.hidden)
        inputs = hidden[-1].outputs if hidden else self.context * len(self.mean)
        for width in stage.hidden[len(hidden) - self.pretrained :]:
            hidden.append(fresh(inputs, width, np.sqrt(2 / inputs)))  # He et al., 2015
            inputs = width
        kept = self.outputs if len(hidden) == len(self.hidden) else {}
        sizes = {level: len(head.taxonomy.classes(level)) for level in stage.levels}
        outputs = {
            level: kept.get(level) or fresh(inputs, size, _HEAD_DEVIATION, head.first_bias(size))
            for level, size in sizes.items()
        }
        return replace(self, hidden=tuple(hidden), outputs=outputs, link=head.link)

    def network(self, levels: Sequence[int]) -> Network:
        """The hidden layers, under the outputs of these levels side by side."""
        outputs = [self.outputs[level] for level in levels]
        last = Layer(
            np.concatenate([layer.weights for layer in outputs], axis=1),
            np.concatenate([layer.bias for layer in outputs]),
        )
        classes = tuple(layer.outputs for layer in outputs)
        return Network(
            self.mean, self.scale, self.context, (*self.hidden, last), classes, self.link
        )

    def with_layers(self, layers: Sequence[Layer], levels: Sequence[int]) -> Weights:
        """These weights, once training has turned those of ``network(levels)`` into ``layers``."""
        *hidden, last = layers
        edges = np.cumsum([self.outputs[level].outputs for level in levels])[:-1]
        parts = zip(levels, np.hsplit(last.weights, edges), np.split(last.bias, edges), strict=True)
        outputs = {level: Layer(weights.copy(), bias) for level, weights, bias in parts}
        return replace(self, hidden=tuple(hidden), outputs=outputs)

    def dropout(self, stage: Stage) -> tuple[float, ...]:
        """The stage's rate of dropout on the inputs of each layer."""
        # Dropout between pretrained layers would scramble what they had learnt without it.
        none = max(self.pretrained - 1, 0)
        rest = len(self.hidden) - none
        return (stage.input_dropout, *[0.0] * none, *[stage.hidden_dropout] * rest)

    def rate_shares(self, stage: Stage) -> tuple[float, ...]:
        """Each layer's share of the stage's learning rate."""
        return (stage.source_rate,) * self.pretrained + (self.new_rate,) * (len(stage.hidden) + 1)


@dataclass(frozen=True, eq=False)
class Pretrained:
    """What a run takes over from a source model: Mun's mid-level features (Sec. 2.1)."""

    weights: Weights
    """Its normaliser, and the hidden layers that are kept."""
    trained_on: frozenset[int]
    """The fingerprints of the clips that those layers have learnt from."""

    @classmethod
    def of(cls, network: Network, layers: int, trained_on: frozenset[int]) -> Pretrained:
        kept = network.layers[:layers]
        weights = Weights(network.mean, network.scale, network.context, kept, pretrained=layers)
        return cls(weights, trained_on)

    @property
    def widths(self) -> tuple[int, ...]:
        return tuple(layer.outputs for layer in self.weights.hidden)


def initial_weights(recipe: Recipe, examples: Examples, pretrained: Pretrained | None) -> Weights:
    """What a recipe's first stage builds on: the examples' normaliser and any pretrained layers."""
    front_end, stages = recipe.front_end, recipe.network_stages
    if pretrained and recipe.source_clips is None:
        return pretrained.weights
    gain = np.float32(max((stage.gain for stage in stages), default=0))
    noise = np.hypot(gain * front_end.rows.decibel, front_end.rows.resolution)
    mean, scale = examples.normaliser(noise)
    scale = front_end.rows.scale(scale)
    if not pretrained:
        return Weights(mean, scale, front_end.context)
    source_clips = recipe.source_clips or 0
    share = source_clips / (source_clips + len(examples.clips))
    weights = replace(pretrained.weights, new_rate=1 - share)
    return weights if stages[0].frozen_layers(1) else _renormalised(weights, mean, scale, share)


def _renormalised(old: Weights, mean: Floats, scale: Floats, share: float) -> Weights:
    """The same function, under a target's normaliser with a share of the source's variance.

    Under the source's own, SGD would be slow to learn from what varies little in the target.
    """
    first, *rest = old.hidden
    scale = np.power(share / old.scale**2 + (1 - share) / scale**2, -0.5)
    stretch, shift = np.tile([old.scale / scale, old.scale * (mean - old.mean)], old.context)
    bias = first.bias + np.einsum("i,io->o", shift, first.weights)  # BLAS may use threads
    first = Layer(first.weights * stretch[:, None], bias)
    return replace(old, mean=mean, scale=scale, hidden=(first, *rest))
