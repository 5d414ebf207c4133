"""Takes clips of any length a few rows at a time, so that what is made of each row stays small."""

from collections.abc import Callable, Iterator

import numpy as np

from fastasc.backend.values import Array, Clips, Indices

_MOST_ROWS, _MOST_VALUES = 2**16, 2**21

type Part = tuple[Indices, Clips]
"""Pieces of clips, after the number of each one's clip. No clip comes twice in a part."""


def in_parts(clips: Clips, rows: int = _MOST_ROWS) -> list[Indices]:
    """The clips' numbers in order, parted after about so many rows."""
    edges = np.flatnonzero(np.diff(clips.offsets[:-1] // rows)) + 1
    return np.split(np.arange(len(clips)), edges)


def in_pieces(
    clips: Clips, width: int, change: Callable[[Clips], Array] | None = None, context: int = 1
) -> Iterator[Part]:
    """The rows in order, or what ``change`` makes of each, so few that rows of ``width`` fit.

    ``change`` sees the whole context of each row. Where a clip is cut depends on no other clip.
    """
    most = min(_MOST_ROWS, -(-_MOST_VALUES // width))
    owners = np.repeat(np.arange(len(clips)), -(-clips.lengths // most))
    starts = (np.arange(len(owners)) - owners.searchsorted(owners)) * most
    left = clips.lengths[owners] - starts
    lengths, before = left.clip(max=most), starts.clip(max=context // 2)
    spans = before + left.clip(max=most + (context - 1) // 2)
    with_margins = Clips(clips.values, clips.starts[owners] + starts - before, spans)
    for part in in_parts(with_margins, most):
        pieces = with_margins.take(part)
        if change:
            pieces = Clips(change(pieces), pieces.offsets[:-1] + before[part], lengths[part])
        yield owners[part], pieces
