"""A detector with a backbone: its own network says when, and the embeddings help to say what.

An embedding spans a second or more, which is too coarse to time an event. So a classifier of
embeddings only weighs the detector's classes against each other, and against the background.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from fastasc.backend.protocol import Backend
from fastasc.backend.values import Array, Clips, Floats, require
from fastasc.frontend.blocks import Batch
from fastasc.frontend.paired import Paired
from fastasc.learning.predictor import NetworkPredictor

if TYPE_CHECKING:
    from fastasc.learning.model import Model

PREFIX = "backbone_"
"""Of the classifier's arrays in the model file."""
_MOST_ODDS = 2
"""A class outweighs the background at most so much, or its events would spread over the window."""
_TINY = 1e-30


@dataclass(frozen=True, eq=False)
class RelabellingPredictor(NetworkPredictor):
    """A detector's network, with a classifier of a backbone's frames beside it."""

    of_embeddings: NetworkPredictor
    """It has the detector's classes, and then the background if there was any to learn from."""

    def __post_init__(self) -> None:
        more = self.of_embeddings.shape[2] - self.shape[2]
        require(more in (0, 1), "The classifier of embeddings does not fit the detector's labels.")

    @property
    def arrays(self) -> dict[str, Floats]:
        own = self.of_embeddings.arrays
        return super().arrays | {PREFIX + name: array for name, array in own.items()}

    def relabelled(self, detected: Array, weights: Array) -> Array:
        """Each row's probabilities, shared out again under the classifier's, with their sum kept.

        They are arrays or ONNX's tensors. Equal weights change nothing, so thresholds still hold.
        """
        classes = self.shape[2]
        weighed = detected * weights[:, :classes]
        total, weighed_total = (each.sum(axis=1, keepdims=True) for each in (detected, weighed))
        if self.of_embeddings.shape[2] > classes:
            background = _positive(total * -1 + 1)
            least = weights[:, :classes].max(axis=1).reshape(-1, 1) / _MOST_ODDS
            total = total + background
            weighed_total += background * (least + _positive(weights[:, classes:] - least))
        shares = weighed * total / (weighed_total + _TINY)
        return shares - _positive(shares - 1)


def _positive(values: Array) -> Array:
    return (values + abs(values)) / 2


class Relabeller:
    """Relabels the rows of one recording, which come later than the frames that they are of."""

    def __init__(self, source: Paired, predictor: RelabellingPredictor, backend: Backend) -> None:
        self._source, self._predictor, self._backend = source, predictor, backend
        self._weights = np.empty((0, predictor.of_embeddings.shape[2]), np.float32)
        self._first_hop = self._rows = 0

    @classmethod
    def of(cls, model: "Model", backend: Backend) -> Self | None:
        """None for a detector that has no backbone."""
        source, predictor = model.recipe.source, model.predictor
        if isinstance(source, Paired) and isinstance(predictor, RelabellingPredictor):
            return cls(source, predictor, backend)
        return None

    def take(self, frames: Batch) -> Batch:
        """Classify the embeddings in the next block, and hand on its log-mel frames."""
        if not len(frames.values):
            return frames
        backend = self._backend
        mel, embeddings = self._source.split(backend.to_host(frames.values))
        rows = Clips.single(backend.concatenate([embeddings]))
        weights = backend.to_host(self._predictor.of_embeddings.outputs(backend, rows))
        self._weights = np.concatenate([self._weights, weights])
        return replace(frames, values=backend.concatenate([mel]), lengths=np.array([len(mel)]))

    def relabel(self, probabilities: Floats) -> Floats:
        """Those of the next rows × classes."""
        rows = self._rows + np.arange(len(probabilities) + 1)
        hops = hops_of(self._source, rows) - self._first_hop
        weights, spent = self._weights[hops[:-1]], min(hops[-1], len(self._weights))
        self._weights, self._first_hop = self._weights[spent:], self._first_hop + spent
        self._rows += len(probabilities)
        return np.asarray(self._predictor.relabelled(probabilities, weights))


def hops_of(source: Paired, rows: Array) -> Array:
    """The backbone's frame in which each of these rows of the detector starts."""
    return rows * source.log_mel.rows.stride // source.frames_per_hop
