"""Slides a window along a clip's frames, and sums each position up as one row."""

from collections.abc import Iterable, Iterator

import numpy as np

from fastasc.backend.protocol import Backend
from fastasc.backend.texture import TextureLayout
from fastasc.backend.values import Array, Clips


def textures(
    backend: Backend, blocks: Iterable[Array], layout: TextureLayout, window: int, hop: int
) -> Iterator[Array]:
    """The rows of one clip, however its frames are cut into blocks.

    A window starts every ``hop`` frames. One more ends with the clip if frames are left over, and
    is the whole of a clip that is shorter than a window.
    """
    kept: Array = ()
    next_start = 0
    upcoming = iter(blocks)
    block = next(upcoming, None)
    while block is not None:
        kept = backend.concatenate([kept, block]) if len(kept) else block
        block = next(upcoming, None)
        last_start = max(len(kept) - window, 0)
        if block is None:
            starts = np.append(np.arange(next_start, last_start, hop), last_start)
        else:
            starts = np.arange(next_start, len(kept) - window + 1, hop)
        if len(starts):
            lengths = np.full_like(starts, min(window, len(kept)))
            yield backend.texture(Clips(kept, starts, lengths), layout)
        next_start += len(starts) * hop - last_start
        kept = kept[last_start:]
