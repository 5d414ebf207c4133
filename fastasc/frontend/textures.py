"""Slides a window along a clip's frames, and sums each position up as one row."""

from collections.abc import Iterable, Iterator

import numpy as np

from fastasc.backend.protocol import Backend
from fastasc.backend.texture import TextureLayout
from fastasc.backend.values import Array, Clips

EDGE_FRAMES = 2
"""At each end of a sound, so many may straddle the cut, which they hear as a click."""


def textures(
    backend: Backend, blocks: Iterable[Array], layout: TextureLayout, window: int, hop: int
) -> Iterator[Array]:
    """The rows of one clip, however its frames are cut into blocks.

    A window starts every ``hop`` frames. One more ends with the clip if frames are left over, and
    is the whole of a clip that is shorter than a window. If all of them touch an end, the last
    comes again without its edges, or a network would learn only sounds that click.
    """
    kept: Array = ()
    next_start = rows = 0
    upcoming = iter(blocks)
    block = next(upcoming, None)
    while block is not None:
        kept = backend.concatenate([kept, block]) if len(kept) else block
        block = next(upcoming, None)
        length = min(window, len(kept))
        last_start = len(kept) - length
        stop = last_start if block is None else len(kept) - window + 1
        spans = [(start, length) for start in range(next_start, stop, hop)]
        next_start += len(spans) * hop - last_start
        rows += len(spans)
        if block is None:
            spans.append((last_start, length))
            if rows < 2 and length > 4 * EDGE_FRAMES:
                spans.append((last_start + EDGE_FRAMES, length - 2 * EDGE_FRAMES))
        if spans:
            yield backend.texture(Clips(kept, *np.array(spans).T.copy()), layout)
        kept = kept[last_start:]
