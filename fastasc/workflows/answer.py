"""What a model says of some sound: a whole file, or a stretch of one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fastasc.data.limits import require_number
from fastasc.data.taxonomy import PARENT, Taxonomy

UNKNOWN = "unknown"
SILENT = "(silent)"
"""Stands where a label would, in tables and plots."""


def unknown_label(taxonomy: Taxonomy) -> str:
    """``unknown``, in as many brackets as keep it apart from a class of that name."""
    label = UNKNOWN
    while label in taxonomy.labels:
        label = f"({label})"
    return label


@dataclass(frozen=True)
class Thresholds:
    """When an answer is ``unknown``: its confidence is under one, or its novelty over the other."""

    confidence: float = 0.0
    novelty: float | None = 1.0
    """None makes no answer unknown by its novelty."""

    def __post_init__(self) -> None:
        require_number("unknown_below", self.confidence, 0, 1)
        if self.novelty is not None:
            require_number("max_novelty", self.novelty, 0, math.inf)

    def reject(self, confidence: float, novelty: float | None) -> bool:
        is_novel = novelty is not None and self.novelty is not None and novelty > self.novelty
        return is_novel or confidence < self.confidence


class Candidate(NamedTuple):
    label: str
    parent: str | None
    probability: float


@dataclass(frozen=True, kw_only=True)
class Answer:
    """Silence has no label and no probabilities."""

    label: str | None = None
    probabilities: dict[str, float] = field(default_factory=dict)
    novelty: float | None = None
    """How unlike the training clips the sound is, if the model can tell. 1 is its threshold."""
    taxonomy: Taxonomy | None = field(default=None, repr=False)

    def scored(
        self,
        scores: NDArray[np.float64],
        novelty: float | None,
        taxonomy: Taxonomy,
        thresholds: Thresholds,
    ) -> Self:
        """With the likeliest label, or ``unknown`` if the thresholds reject that."""
        labels, best = taxonomy.labels, scores.argmax()
        rejected = thresholds.reject(scores[best], novelty)
        label = unknown_label(taxonomy) if rejected else labels[best]
        probabilities = dict(zip(labels, scores.tolist(), strict=True))
        return replace(
            self, label=label, probabilities=probabilities, novelty=novelty, taxonomy=taxonomy
        )

    @property
    def silent(self) -> bool:
        return self.label is None

    @property
    def confidence(self) -> float | None:
        """The likeliest label's probability, even if the answer is ``unknown``."""
        return max(self.probabilities.values(), default=None)

    @property
    def parent(self) -> str | None:
        return self._parent_of(self.label)

    def top(self, count: int = 3) -> list[Candidate]:
        """The likeliest labels, best first."""
        ranked = sorted(self.probabilities.items(), key=lambda item: -item[1])
        return [Candidate(label, self._parent_of(label), share) for label, share in ranked[:count]]

    def to_dict(self) -> dict[str, Any]:
        return {
            "label": self.label,
            "parent": self.parent,
            "confidence": self.confidence,
            "probabilities": self.probabilities,
            "novelty": self.novelty,
            "silent": self.silent,
        }

    def _parent_of(self, label: str | None) -> str | None:
        if not self.taxonomy or self.taxonomy.levels <= PARENT:
            return None
        return next((line[PARENT] for line in self.taxonomy.lineages if line[0] == label), None)


@dataclass(frozen=True)
class Prediction(Answer):
    """A file that is silent or cannot be read has no label and no probabilities."""

    path: Path
    """For an array, a name such as ``clip 0``."""
    problem: str | None = None
    """Why the file cannot be read."""
    labels: tuple[str, ...] | None = None
    """A tagger's answer. ``label`` is then these joined by commas, or with none, ``unknown``."""

    def tagged(self, thresholds: Sequence[float]) -> Self:
        """With each label whose probability reaches its threshold."""
        pairs = zip(self.probabilities.items(), thresholds, strict=True)
        labels = tuple(label for (label, share), least in pairs if share >= least)
        assert self.taxonomy
        return replace(self, labels=labels, label=",".join(labels) or unknown_label(self.taxonomy))

    @property
    def silent(self) -> bool:
        return self.label is None and self.problem is None

    def to_dict(self) -> dict[str, Any]:
        tags = {} if self.labels is None else {"labels": self.labels}
        return {"path": str(self.path), **super().to_dict(), **tags}


@dataclass(frozen=True)
class Stretch(Answer):
    """A part of a recording that has one label. Times are in seconds."""

    path: Path
    start: float
    end: float

    def to_dict(self) -> dict[str, Any]:
        return {"path": str(self.path), "start": self.start, "end": self.end, **super().to_dict()}
