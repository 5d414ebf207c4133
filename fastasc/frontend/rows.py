"""How a clip's frames become the rows that a network reads, one block after another."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Protocol, Self

import numpy as np

from fastasc.backend.cepstra import DELTA_FRAMES, CepstrumLayout
from fastasc.backend.protocol import Backend
from fastasc.backend.texture import TextureLayout
from fastasc.backend.values import Array, Clips

EDGE_FRAMES = 2
"""At each end of a sound, so many may straddle the cut, which they hear as a click."""
_AHEAD = DELTA_FRAMES // 2
"""The last so many rows of cepstra are right only if no more frames come."""


class Reader(Protocol):
    """At some place in a clip. It never changes, so the clip can both end there and go on."""

    def after(self, frames: Array, *, last: bool) -> tuple[Array, Self]:
        """The rows that these frames settle, and the reader for the next. Either may be ``()``."""


class FrameReader:
    """A row is a frame as it is."""

    def after(self, frames: Array, *, last: bool) -> tuple[Array, Self]:
        return frames, self


@dataclass(frozen=True, eq=False)
class CepstrumReader:
    """A row is a frame's MFCCs, with their deltas and accelerations."""

    backend: Backend
    layout: CepstrumLayout
    kept: Array = ()
    given: int = 0
    """How many of the kept frames have had their rows."""

    def after(self, frames: Array, *, last: bool) -> tuple[Array, Self]:
        kept = _joined(self.backend, self.kept, frames)
        if len(kept) < (1 if last else DELTA_FRAMES):
            return (), replace(self, kept=kept)
        rows = self.backend.cepstra(Clips.single(kept), self.layout)
        following = replace(self, kept=kept[-DELTA_FRAMES:], given=DELTA_FRAMES - _AHEAD)
        return rows[self.given : None if last else -_AHEAD], following


@dataclass(frozen=True, eq=False)
class TextureReader:
    """A row sums up a window of frames, and one starts every ``hop`` frames.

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
        kept = _joined(self.backend, self.kept, frames)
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


def rows_of(reader: Reader, blocks: Iterable[Array]) -> Iterator[Array]:
    """It looks a block ahead, so that a clip of one block takes one call of a kernel."""
    for block, following in pairwise(chain(blocks, [None])):
        rows, reader = reader.after(block, last=following is None)
        if len(rows):
            yield rows


def _joined(backend: Backend, first: Array, second: Array) -> Array:
    if len(first) and len(second):
        return backend.concatenate([first, second])
    return first if len(first) else second
