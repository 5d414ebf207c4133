"""How a clip's frames become the rows that a network reads, one block after another."""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import Protocol, Self

from fastasc.backend.protocol import Backend
from fastasc.backend.values import Array


class Reader(Protocol):
    """At some place in a clip. It never changes, so the clip can both end there and go on."""

    def after(self, frames: Array, *, last: bool) -> tuple[Array, Self]:
        """The rows that these frames settle, and the reader for the next. Either may be ``()``."""


class Frames:
    """A row is a frame as it is."""

    def after(self, frames: Array, *, last: bool) -> tuple[Array, Self]:
        return frames, self


def rows_of(reader: Reader, blocks: Iterable[Array]) -> Iterator[Array]:
    """It looks a block ahead, so that a clip of one block takes one call of a kernel."""
    for block, following in pairwise(chain(blocks, [None])):
        rows, reader = reader.after(block, last=following is None)
        if len(rows):
            yield rows


def joined(backend: Backend, first: Array, second: Array) -> Array:
    if len(first) and len(second):
        return backend.concatenate([first, second])
    return first if len(first) else second
