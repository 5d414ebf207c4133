"""What a network's outputs mean: their targets, loss, link, calibration and metrics."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.values import Array, Floats, Network, Scores
from fastasc.data.limits import require_count, require_number
from fastasc.data.taxonomy import LEAF, Taxonomy
from fastasc.errors import InputError

if TYPE_CHECKING:  # prediction does not pay for the imports
    from fastasc.data.dataset import Task
    from fastasc.learning.examples import Examples
    from fastasc.learning.metrics import Report

LEAST_PROBABILITY = 1e-30
_TEMPERATURE_RANGE = 8
"""Calibration raises or lowers the temperature by at most this factor."""
_TAG_THRESHOLDS = np.array([0.02, 0.05, *np.arange(1, 10) / 10])
_CLIPS_A_STEP = 0.4
"""A tag's threshold moves a step from that of all tags only if it gains so many clips by it."""


@dataclass(frozen=True)
class Softmax:
    """The head of a classifier that gives each clip exactly one label of a taxonomy."""

    taxonomy: Taxonomy
    inverse_temperature: float = 1.0
    """The power to which a clip's probabilities are raised, to calibrate them."""
    equal_priors: bool = True
    """Whether the classes count as equally likely, whatever their shares of the training rows."""

    task: ClassVar[Task] = "label"

    def __post_init__(self) -> None:
        limit = 2 * _TEMPERATURE_RANGE
        require_number("The inverse temperature", self.inverse_temperature, 1 / limit, limit)

    @property
    def link(self) -> Literal["softmax"]:
        """The function by which the kernels turn a row's logits into probabilities."""
        return "softmax"

    @property
    def header(self) -> dict[str, Any]:
        """What the model file keeps of it, beside the taxonomy."""
        return {"sharpness": self.inverse_temperature}

    def first_bias(self, classes: int) -> float:
        """That of a new output layer."""
        return 0.0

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
        return Report(
            classes,
            examples.clips,
            truth,
            predicted,
            scores.confidence,
            columns,
            novelty=scores.novelty,
        )

    def row_accuracy(self, scores: Scores, examples: Examples, level: int = LEAF) -> float:
        """The share of all the clips' rows that the right class wins."""
        truth = self.taxonomy.targets(examples.labels, level)
        votes = scores.votes[np.arange(len(truth)), truth]
        return float(np.average(votes, weights=examples.frames.lengths))


@dataclass(frozen=True)
class Sigmoid:
    """The head of a tagger, which gives a clip each label whose probability reaches a threshold."""

    taxonomy: Taxonomy
    thresholds: tuple[float, ...] = ()
    """One for each label. Until it is calibrated they are 0.5."""

    task: ClassVar[Task] = "tags"

    def __post_init__(self) -> None:
        classes = len(self.taxonomy.labels)
        object.__setattr__(self, "thresholds", tuple(self.thresholds) or (0.5,) * classes)
        require_count("The number of thresholds", len(self.thresholds), classes, classes)
        for threshold in self.thresholds:
            require_number("A threshold", threshold, 0, 1)

    @property
    def link(self) -> Literal["sigmoid"]:
        return "sigmoid"

    @property
    def header(self) -> dict[str, Any]:
        return {"task": self.task, "thresholds": self.thresholds}

    def first_bias(self, classes: int) -> float:
        """Most labels are absent. From even odds, the first steps would all be spent on that."""
        return -math.log(classes)

    def targets(self, examples: Examples, levels: Sequence[int] = (LEAF,)) -> Floats:
        """Whether each clip has each class of these levels, side by side."""
        marked = np.zeros((len(examples.clips), len(self.taxonomy.labels)), np.float32)
        index = {label: column for column, label in enumerate(self.taxonomy.labels)}
        for row, clip in zip(marked, examples.clips, strict=True):
            row[[index[label] for label in clip.labels]] = 1
        return self.on_levels(marked, levels)

    def on_levels(self, by_label: Floats, levels: Sequence[int]) -> Floats:
        """Rows × labels as rows × the classes of these levels. A parent has its children's most."""
        columns = []
        for level in levels:
            above = self.taxonomy.targets(self.taxonomy.labels, level)
            columns += [by_label[:, above == each].max(axis=1) for each in range(above.max() + 1)]
        return np.stack(columns, axis=1)

    def chance_loss(self, classes: int) -> float:
        return classes * math.log(2)

    def loss(self, scores: Scores, examples: Examples, level: int = LEAF) -> float:
        """The clips' mean binary cross-entropy, summed over the classes."""
        truth = self.targets(examples, [level])
        likelihoods = np.where(truth, scores.confidence, 1 - scores.confidence)
        return float(-np.log(likelihoods.clip(LEAST_PROBABILITY)).sum(axis=1).mean())

    def with_priors(self, network: Network, examples: Examples, level: int = LEAF) -> Network:
        """The network as it is, since the thresholds allow for rare classes."""
        return network

    def calibrated(self, held_out: Sequence[tuple[Scores, Examples]]) -> Self:
        """The head whose thresholds give unseen clips the best F1. Rare tags share one."""
        confidence = np.concatenate([scores.confidence for scores, _ in held_out])
        truth = np.concatenate([self.targets(part) for _, part in held_out])
        chosen = confidence >= _TAG_THRESHOLDS[:, None, None]
        hits, both = (chosen * truth).sum(axis=1), chosen.sum(axis=1) + truth.sum(axis=0)
        steps = np.arange(len(_TAG_THRESHOLDS))
        pooled = 2 * hits.sum(axis=1) / both.sum(axis=1).clip(1) * truth.sum()
        common = (pooled - _CLIPS_A_STEP * np.abs(_TAG_THRESHOLDS - 0.5) * 10).argmax()
        own = 2 * hits / both.clip(1) * truth.sum(axis=0)
        best = (own - _CLIPS_A_STEP * np.abs(steps - common)[:, None]).argmax(axis=0)
        return replace(self, thresholds=tuple(_TAG_THRESHOLDS[best].tolist()))

    def probabilities(self, means: Array) -> Array:
        """The means of rows' probabilities are a clip's, and need not add up to 1."""
        return means.clip(0, 1)


@dataclass(frozen=True)
class Smoothing:
    """How one class's probabilities become runs of rows."""

    reach: int = 1
    """A probability is first averaged with those of so many rows on each side."""
    floor: float = 0.2
    """A run lasts while that mean stays above this."""
    gap: int = 8
    """Runs that are at most so many rows apart are one."""

    def __post_init__(self) -> None:
        require_count("The reach of a class's smoothing", self.reach, 0, 1000)
        require_number("A class's floor", self.floor, 0, 1)
        require_count("A class's gap", self.gap, 0, 10**6)


@dataclass(frozen=True)
class Detector(Sigmoid):
    """A detector's head. An event is a run of rows whose peak reaches its class's threshold."""

    smoothing: tuple[Smoothing, ...] = ()
    """One for each label."""

    task: ClassVar[Task] = "events"

    def __post_init__(self) -> None:
        super().__post_init__()
        classes = len(self.thresholds)
        object.__setattr__(self, "smoothing", tuple(self.smoothing) or (Smoothing(),) * classes)
        require_count("The number of smoothings", len(self.smoothing), classes, classes)

    @property
    def header(self) -> dict[str, Any]:
        return super().header | {"smoothing": [*map(astuple, self.smoothing)]}

    def targets(self, examples: Examples, levels: Sequence[int] = (LEAF,)) -> Floats:
        """The share of each row that each class of these levels covers."""
        assert examples.activity is not None
        return self.on_levels(examples.activity, levels)


type Head = Softmax | Sigmoid
HEADS: dict[str, type[Head]] = {"label": Softmax, "tags": Sigmoid, "events": Detector}
"""The kind of head for each task."""


def head_from(header: dict[str, Any], taxonomy: Taxonomy) -> Head:
    """The inverse of a head's ``header``."""
    match header.get("task", "label"):
        case "label":
            return Softmax(taxonomy, header["sharpness"])
        case "tags":
            return Sigmoid(taxonomy, header["thresholds"])
        case "events":
            smoothing = tuple(Smoothing(*each) for each in header["smoothing"])
            return Detector(taxonomy, header["thresholds"], smoothing)
    raise InputError(f"There is no task {header['task']!r}.")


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
