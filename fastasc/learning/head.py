"""What a network's outputs mean: their targets, loss, link, calibration and metrics."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.values import Array, Network, Scores
from fastasc.data.limits import require_number
from fastasc.data.taxonomy import LEAF, Taxonomy

if TYPE_CHECKING:  # prediction does not pay for the imports
    from fastasc.learning.examples import Examples
    from fastasc.learning.metrics import Report

LEAST_PROBABILITY = 1e-30
_TEMPERATURE_RANGE = 8
"""Calibration raises or lowers the temperature by at most this factor."""


@dataclass(frozen=True)
class Softmax:
    """The head of a classifier that gives each clip exactly one label of a taxonomy."""

    taxonomy: Taxonomy
    inverse_temperature: float = 1.0
    """The power to which a clip's probabilities are raised, to calibrate them."""
    equal_priors: bool = True
    """Whether the classes count as equally likely, whatever their shares of the training rows."""

    def __post_init__(self) -> None:
        limit = 2 * _TEMPERATURE_RANGE
        require_number("The inverse temperature", self.inverse_temperature, 1 / limit, limit)

    @property
    def link(self) -> Literal["softmax"]:
        """The function by which the kernels turn a row's logits into probabilities."""
        return "softmax"

    def restricted_to(self, examples: Examples) -> Self:
        """The head for only the labels that these examples have."""
        labels = {*examples.labels}
        lineages = tuple(row for row in self.taxonomy.lineages if row[LEAF] in labels)
        return replace(self, taxonomy=Taxonomy(lineages))

    def targets(self, examples: Examples, levels: Sequence[int] = (LEAF,)) -> NDArray[np.int32]:
        """Each clip's class on each of these levels of the taxonomy, as clips × levels."""
        labels = examples.labels
        return np.stack([self.taxonomy.targets(labels, level) for level in levels], axis=1)

    def chance_loss(self, classes: int) -> float:
        """The training loss of guessing among so many classes, in nats a row."""
        return math.log(classes)

    def loss(self, scores: Scores, examples: Examples, level: int = LEAF) -> float:
        """The mean log-loss of the clips, in nats."""
        truth = self.taxonomy.targets(examples.labels, level)
        likelihood = scores.confidence[np.arange(len(truth)), truth]
        return float(-np.log(likelihood.clip(LEAST_PROBABILITY)).mean())

    def with_priors(self, network: Network, examples: Examples, level: int = LEAF) -> Network:
        """The network for prediction, given the examples that it was trained on.

        For equal priors, its posteriors are divided by the classes' shares of the rows. Otherwise
        a class with few or short clips would seldom win.
        """
        if not self.equal_priors:
            return network
        *hidden, last = network.layers
        rows = np.bincount(self.taxonomy.targets(examples.labels, level), examples.frames.lengths)
        log_prior = np.log(rows / rows.mean()).astype(np.float32)
        return replace(network, layers=(*hidden, replace(last, bias=last.bias - log_prior)))

    def calibrated(self, held_out: Sequence[tuple[Scores, Examples]]) -> Self:
        """The head whose confidence is the chance of being right, given scores of unseen clips.

        Mixup, dropout and the average over a clip all flatten the probabilities. Temperature
        scaling undoes that, and never changes a label.
        """
        probabilities = np.concatenate([scores.confidence for scores, _ in held_out])
        truth = np.concatenate([self.taxonomy.targets(part.labels) for _, part in held_out])
        return replace(self, inverse_temperature=fit_inverse_temperature(probabilities, truth))

    def probabilities(self, means: Array) -> Array:
        """Calibrated probabilities from the means of rows' probabilities, along the last axis."""
        return tempered(means.clip(0), self.inverse_temperature)

    def report(
        self,
        scores: Scores,
        examples: Examples,
        level: int = LEAF,
        *,
        by_votes: bool = False,
        columns: tuple[str, ...] = (),
    ) -> Report:
        """The metrics of the clips' scores, which are of the classes on ``level``."""
        from fastasc.learning.metrics import Report

        classes = Taxonomy(tuple(dict.fromkeys(row[level:] for row in self.taxonomy.lineages)))
        truth = self.taxonomy.targets(examples.labels, level)
        predicted = (scores.votes if by_votes else scores.confidence).argmax(axis=1)
        return Report(classes, examples.clips, truth, predicted, scores.confidence, columns)

    def row_accuracy(self, scores: Scores, examples: Examples, level: int = LEAF) -> float:
        """The share of all the clips' rows that the right class wins."""
        truth = self.taxonomy.targets(examples.labels, level)
        votes = scores.votes[np.arange(len(truth)), truth]
        return float(np.average(votes, weights=examples.frames.lengths))


type Head = Softmax


def tempered(probabilities: Array, inverse_temperature: float) -> Array:
    """Probabilities raised to a power and normalised along the last axis, on any device."""
    powers = probabilities**inverse_temperature
    return powers / powers.sum(axis=-1, keepdims=True)


def fit_inverse_temperature(
    probabilities: NDArray[np.floating], truth: NDArray[np.integer]
) -> float:
    """The power of ``probabilities`` (clips × classes) that gives ``truth`` the least log-loss.

    As in Platt's scaling, each label is trusted only as far as so many clips can show, so a few
    that are all right do not make the model certain.
    """
    clips, classes = probabilities.shape
    logs = np.log(probabilities.astype(np.float64).clip(LEAST_PROBABILITY))
    logs -= logs.max(axis=1, keepdims=True)
    right = logs[np.arange(clips), truth]
    wrong = (logs.sum(axis=1) - right) / (classes - 1)
    target = np.mean(right + (wrong - right) / (clips + 2))

    def log_loss(power: float) -> float:
        return float(np.log(np.exp(power * logs).sum(axis=1)).mean() - power * target)

    return float(min(np.geomspace(1 / _TEMPERATURE_RANGE, _TEMPERATURE_RANGE, 241), key=log_loss))
