"""Slides a window along a clip's frames, and sums each position up as one row."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fastasc.backend.protocol import Backend
from fastasc.backend.texture import TextureLayout
from fastasc.backend.values import Array, Clips
from fastasc.frontend.rows import joined

EDGE_FRAMES = 2
"""At each end of a sound, so many may straddle the cut, which they hear as a click."""


@dataclass(frozen=True, eq=False)
class Textures:
    """A reader whose window starts every ``hop`` frames.

    One more ends with the clip if frames are left over, and is the whole of a clip that is shorter
    than a window. If all of them touch an end, the last comes again without its edges, or a network
    would learn only sounds that click.
    """

    backend: Backend
    layout: TextureLayout
    window: int
    hop: int
    kept: Array = ()
    """The window that ends with the frames so far. It has had no row."""
    next_start: int = 0
    given: int = 0

    def after(self, frames: Array, *, last: bool) -> tuple[Array, Self]:
        kept = joined(self.backend, self.kept, frames)
        length = min(self.window, len(kept))
        last_start = len(kept) - length
        spans = [(start, length) for start in range(self.next_start, last_start, self.hop)]
        next_start = self.next_start + len(spans) * self.hop - last_start
        given = self.given + len(spans)
        following = replace(self, kept=kept[last_start:], next_start=next_start, given=given)
        if last and length:
            spans.append((last_start, length))
            if given < 2 and length > 4 * EDGE_FRAMES:
                spans.append((last_start + EDGE_FRAMES, length - 2 * EDGE_FRAMES))
        if not spans:
            return (), following
        return self.backend.texture(Clips(kept, *np.array(spans).T.copy()), self.layout), following
