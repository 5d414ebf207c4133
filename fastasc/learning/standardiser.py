"""Brings the columns of a table, in any units, to a mean of 0 and a deviation of 1."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.values import Clips
from fastasc.errors import InputError

type Table = NDArray[np.floating]
"""Samples × features."""

_BLOCK_VALUES = 2**15
"""So few stay in the cache from one operation to the next."""
_MOST_DEVIATIONS = 1e6
"""Further values are clipped, or they might overflow on their way through the layers."""
_LEAST_SPREAD = 4
"""In units of a column's last bit. One that varies less is a constant, rounded in several ways."""


@dataclass(frozen=True, eq=False)
class Standardiser:
    mean: NDArray[np.float64]
    scale: NDArray[np.float64]
    """0 for a constant, since nothing can be learnt of what its other values mean."""

    @classmethod
    def of(cls, table: Table) -> Self:
        origin, moments = table[0].astype(np.float64), np.zeros((2, table.shape[1]))
        for block in _blocks(table):
            moved = table[block].astype(np.float64)
            moved -= origin  # else the squares of large values would drown their differences
            moments += np.einsum("sf->f", moved), np.einsum("sf,sf->f", moved, moved)
        if not np.isfinite(moments).all():
            raise InputError("A feature is too large to square. Scale it down.")
        shift, square = moments / len(table)
        deviation, limits = np.sqrt((square - shift**2).clip(0)), np.finfo(table.dtype)
        varies = deviation > _LEAST_SPREAD * limits.eps * np.abs(origin) + limits.tiny
        return cls(origin + shift, 1 / np.where(varies, deviation, np.inf))

    def clips(self, table: Table) -> Clips:
        """A clip for each sample. It is centred in its own type: float32 holds no timestamp."""
        mean, scale = self.mean.astype(table.dtype), self.scale.astype(table.dtype)
        rows = np.empty(table.shape, np.float32)
        with np.errstate(over="ignore"):
            for block in _blocks(table):
                centred = table[block] - mean
                centred *= scale
                centred.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS, out=rows[block])
        return Clips.packed(rows, np.ones(len(rows), np.int64))


def _blocks(table: Table) -> Iterator[slice]:
    size = max(_BLOCK_VALUES // table.shape[1], 16)
    return (slice(start, start + size) for start in range(0, len(table), size))
