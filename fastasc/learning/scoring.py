"""Reduces rows to each clip's scores or a layer's outputs, in batches and in bounded memory."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.protocol import Backend
from fastasc.backend.values import Array, Clips, Indices, Network, Scores
from fastasc.data.limits import require_count
from fastasc.errors import InputError
from fastasc.frontend.blocks import Batch, Halo, batches_of
from fastasc.learning.head import Head
from fastasc.learning.predictor import Decision, Means, NetworkPredictor, Predictor

if TYPE_CHECKING:  # prediction does not pay for the import
    from fastasc.learning.examples import Examples

MOST_VALUES = 2**21
"""Of the scores or the outputs of one batch's rows."""
_BATCH_ROWS = 2**16


class ClipScores(NamedTuple):
    """A clip's probability for each class, by either decision. Without rows it has none."""

    confidence: NDArray[np.float64] | None = None
    """The calibrated mean of its rows' probabilities."""
    votes: NDArray[np.float64] | None = None
    """The share of its rows that each class wins."""
    problem: str | None = None
    """Why the clip cannot be read. If it can, and has no scores, it is silent."""
    novelty: float | None = None
    """How unlike the training clips it is, if the model can tell."""

    def answer(
        self, predictor: Predictor, decision: Decision, max_novelty: float | None = 1.0
    ) -> Array | None:
        """The probabilities by a decision, as ``predict`` gives them."""
        if decision == "votes" or self.confidence is None:
            return self.votes
        return predictor.open_set(self.confidence, self.novelty, max_novelty)


class Scorer:
    """Averages the scores of each clip's rows, as a stream of batches brings them.

    The kernels sum scores without storing them, so a block's halo cannot be left out afterwards.
    Instead it is scored once more as a clip of its own, and subtracted. That clip has the same two
    cut edges as the blocks that share it, so the rows that saw a cut cancel.
    """

    def __init__(self, backend: Backend, predictor: Predictor) -> None:
        self._backend, self.predictor = backend, predictor
        self._columns = predictor.columns
        self._halo = Halo(before=predictor.shape[0] - 1)
        self._sums: Array = 0
        self._rows: Array = 0

    def copy(self) -> "Scorer":
        """A scorer that goes on from here independently."""
        other = Scorer(self._backend, self.predictor)
        other._halo, other._sums, other._rows = self._halo.copy(), self._sums, self._rows
        return other

    def add(self, rows: Batch) -> tuple[Means, Indices]:
        """The mean scores and the numbers of rows of the clips that end with this batch."""
        (sums, counts), *more = map(self._add, rows.split(MOST_VALUES // self._columns))
        for part in more:
            sums, counts = np.append(sums, part[0], axis=1), np.append(counts, part[1])
        return sums / np.maximum(counts, 1)[:, None], counts

    def _add(self, rows: Batch) -> tuple[Means, Indices]:
        sums, counts = np.zeros((2, len(rows.lengths), self._columns)), rows.lengths + self._rows
        block = self._halo.around(rows, self._backend.concatenate) if self._halo.before else rows
        if block.before:
            lengths = np.array([len(block.values), block.before])
            both = self._sums_of(Clips(block.values, np.zeros_like(lengths), lengths))
            sums += both[:, :1] - both[:, 1:]
        elif len(block.values):
            sums[:, block.lengths > 0] = self._sums_of(block.clips)
        sums += self._sums
        self._sums, self._rows = (0, 0) if rows.last else (sums, counts)
        return (sums, counts) if rows.last else (sums[:, :0], counts[:0])

    def _sums_of(self, rows: Clips) -> Means:
        return self.predictor.clip_scores(self._backend, rows) * rows.lengths[:, None]


def calibrated(predictor: Predictor, head: Head, means: Means) -> Scores:
    """The closed-set probabilities by each decision, as runs × classes on the host."""
    confidence, votes = means[..., : predictor.shape[2]]
    probabilities = head.probabilities(predictor.confidence(confidence))
    return Scores(probabilities, votes.clip(0), predictor.novelty(means[0]))


def scores_by_clip(scorer: Scorer, head: Head, rows: Batch) -> Iterator[ClipScores]:
    """For each clip that ends with this batch."""
    means, counts = scorer.add(rows)
    if 0 in (lengths := counts.tolist()):
        means[:, counts == 0] = 1  # any scores that can be normalised
    for index, scores in enumerate(by_clip(calibrated(scorer.predictor, head, means))):
        problem = rows.problems.get(index)
        yield ClipScores(problem=problem) if problem or not lengths[index] else scores


def by_clip(scores: Scores) -> Iterator[ClipScores]:
    novelties = repeat(None) if scores.novelty is None else scores.novelty.tolist()
    return map(ClipScores, scores.confidence, scores.votes, repeat(None), novelties)


def mean_scores(
    backend: Backend, predictor: Predictor, rows: Clips, advance: Callable[[int], None]
) -> Means:
    """Of clips that lie anywhere. ``advance`` is told of no steps, but may raise to stop."""
    scorer, parts = Scorer(backend, predictor), []
    for batch in _batches(backend, rows):
        parts.append(scorer.add(batch)[0])
        advance(0)
    return np.concatenate(parts, axis=1)


def score(
    backend: Backend,
    predictor: Predictor,
    head: Head,
    examples: "Examples",
    advance: Callable[[int], None],
) -> Scores:
    """The examples' probabilities and votes, as clips × classes on the host."""
    means = mean_scores(backend, predictor, examples.frames, advance)
    return calibrated(predictor, head, means.astype(np.float32))


def _batches(backend: Backend, rows: Clips) -> Iterator[Batch]:
    return batches_of(backend, rows, min(_BATCH_ROWS, -(-MOST_VALUES // 4 // rows.values.shape[1])))


def _by_row(
    backend: Backend,
    function: Callable[[Backend, Clips], Array],
    batches: Iterable[Batch],
    *,
    context: int,
    width: int,
) -> Iterator[Batch]:
    """What ``function`` makes of each row and its ``context``: a new row of ``width`` values."""
    halo = Halo(context // 2, (context - 1) // 2)
    for batch in batches:
        for part in batch.split(max(MOST_VALUES // width, 1)):
            rows = halo.around(part, backend.concatenate)
            yield rows.with_values(function(backend, rows.clips)) if len(rows.values) else rows


def probabilities_by_row(backend: Backend, network: Network, rows: Clips) -> Iterator[Batch]:
    """The network's probabilities for each row of the clips, which a tandem's mixtures model."""
    batches, outputs = _batches(backend, rows), NetworkPredictor(network).outputs
    return _by_row(backend, outputs, batches, context=network.context, width=network.heads[0])


@dataclass(frozen=True, eq=False)
class Embedding:
    """The outputs of one layer of a network: Mun's mid-level features."""

    predictor: NetworkPredictor
    layer: int
    """Counted from 1. The last gives logits."""
    by_clip: bool
    """Whether a clip has one row, the mean of its rows' outputs."""

    @classmethod
    def of(cls, predictor: Predictor, layer: int | None, *, by_clip: bool) -> "Embedding":
        """By default, of the last hidden layer."""
        first = getattr(predictor, "first", predictor)
        if not isinstance(first, NetworkPredictor):
            raise InputError("The model is a GMM, which has no layers to take features from.")
        layers = len(first.network.layers)
        layer = max(layers - 1, 1) if layer is None else layer
        require_count("layer", layer, 1, layers)
        return cls(first, layer, by_clip)

    @property
    def width(self) -> int:
        return self.predictor.network.layers[self.layer - 1].outputs

    def batches(self, backend: Backend, rows: Iterable[Batch]) -> Iterator[Batch]:
        """The outputs for a stream of rows. A silent clip has none."""

        def outputs(backend: Backend, clips: Clips) -> Array:
            return self.predictor.classifier(backend).activations(clips, self.layer - 1)

        context = self.predictor.network.context
        by_row = _by_row(backend, outputs, rows, context=context, width=self.width)
        return self._means(backend, by_row) if self.by_clip else by_row

    def _means(self, backend: Backend, batches: Iterable[Batch]) -> Iterator[Batch]:
        earlier: tuple[Array, Array] = 0, 0
        for batch in batches:
            sums = np.zeros((len(batch.lengths), self.width))
            if len(batch.values):
                sums[batch.lengths > 0] = backend.moments(batch.clips)[:, 0]
            sums, counts = sums + earlier[0], batch.lengths + earlier[1]
            earlier = (0, 0) if batch.last else (sums, counts)
            if batch.last:
                means = sums[counts > 0] / counts[counts > 0, None]
                yield batch.with_values(means.astype(np.float32), counts.clip(max=1))
