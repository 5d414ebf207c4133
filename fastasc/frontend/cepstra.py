"""Turns a clip's frames into MFCCs with deltas and accelerations, as they arrive."""

from collections.abc import Iterable, Iterator

from fastasc.backend.cepstra import DELTA_FRAMES, CepstrumLayout
from fastasc.backend.protocol import Backend
from fastasc.backend.values import Array, Clips

_AHEAD = DELTA_FRAMES // 2


def cepstra(backend: Backend, blocks: Iterable[Array], layout: CepstrumLayout) -> Iterator[Array]:
    """A row for each frame of one clip, however those are cut into blocks."""
    kept: Array = ()
    unsettled: Array = ()
    """The last rows, which are right only if no more frames come."""
    for block in blocks:
        given = len(kept) - len(unsettled)
        kept = backend.concatenate([kept, block]) if len(kept) else block
        unsettled = backend.cepstra(Clips.packed(kept, [len(kept)]), layout)[given:]
        if len(kept) >= DELTA_FRAMES:
            yield unsettled[:-_AHEAD]
            kept, unsettled = kept[-DELTA_FRAMES:], unsettled[-_AHEAD:]
    if len(unsettled):
        yield unsettled
