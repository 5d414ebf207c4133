"""Mun's mid-level features: what a layer of a network makes of a clip, in bounded memory."""

from collections.abc import Iterable, Iterator

from fastasc.backend.protocol import Backend, Classifier
from fastasc.backend.values import Array, Clips, Network
from fastasc.data.limits import require_count
from fastasc.errors import InputError

_BLOCK_VALUES = 2**21


class Tap:
    """One layer's outputs. The first is 1, the last gives logits, and None is the one before."""

    def __init__(self, network: Network | None, layer: int | None) -> None:
        if not network:
            raise InputError("The model is a GMM, which has no layers to take features from.")
        layer = max(len(network.layers) - 1, 1) if layer is None else layer
        require_count("layer", layer, 1, len(network.layers))
        self.network, self._index = network, layer - 1
        self.width = network.layers[self._index].outputs

    def features(
        self, backend: Backend, classifier: Classifier, rows: Iterable[Array], *, by_clip: bool
    ) -> Iterator[Array]:
        """In blocks, a row for each of one clip's ``rows``, or else one row: their mean."""
        total: Array = 0
        count = 0
        for block in self._by_row(backend, classifier, rows):
            count += len(block)
            if by_clip:
                total += block.sum(axis=0, dtype="float64", keepdims=True)
            else:
                yield block
        if not count:
            raise InputError("It is silent, so it has no features.")
        if by_clip:
            yield (total / count).astype("float32")

    def _by_row(
        self, backend: Backend, classifier: Classifier, rows: Iterable[Array]
    ) -> Iterator[Array]:
        """A row waits for those after it in its context, and stays while later ones need it."""

        def outputs(block: Array) -> Array:
            return classifier.activations(Clips.single(block), self._index)

        context, most = self.network.context, max(_BLOCK_VALUES // self.width, 1)
        kept: Array = ()
        done = 0
        blocks = (long[at : at + most] for long in rows for at in range(0, len(long), most))
        for block in blocks:
            if (ready := len(kept) - (context - 1) // 2) > done:
                yield outputs(kept)[done:ready]
                spent = max(ready - context // 2, 0)
                kept, done = kept[spent:], ready - spent
            kept = backend.concatenate([kept, block]) if len(kept) else block
        if len(kept):
            yield outputs(kept)[done:]
