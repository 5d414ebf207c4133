"""The layout of a detector's rows: what stands out from the background, pooled at several scales.

A few frames make a cell, and each cell gets a row. A band's background is the opening of its level
over many cells: the highest of its running minima. That passes over any shorter sound, yet follows
a change of scene at once. Near the cell a row has fine detail, and further away coarser means.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.values import Clips, Indices, require

GROUP = 8
"""The bands that share a coarse channel."""
CHANNELS = {
    "by band": GROUP,
    "by pair": GROUP // 2,
    "by four": GROUP // 4,
    "by group": 1,
    "spectrum": GROUP // 2,
    "background": 1,
    "flux": 1,
    "ripple": 3,
    "glide": 2,
}
"""What ``contrast.h`` writes for a cell, with the number of values for each group of bands.

The first four are the excess over the background. The next two are the cell's own levels and the
background's, less the background's mean. So no channel changes with the gain.
"""
BACKGROUND_CELLS = 128
"""The usual number of cells over which a background is taken."""
_SPANS = (1, 2, 4, 8)
"""The cells over which rises and falls are taken."""

Kind = Literal["mean", "root", "max", "min", "flux", "rise", "fall"]


class Pool(NamedTuple):
    """Some columns, over so many ``taps``, which begin ``first`` frames on and lie ``step`` apart.

    A ``root`` is that of the mean, and a ``flux`` the mean size of the change since the tap before.
    A ``rise`` is the square of any gain of the mean over that of as many taps before, and a
    ``fall`` that of any loss. A tap beyond a clip's end repeats its edge frame.
    """

    kind: Kind
    columns: range
    first: int = 0
    taps: int = 1
    step: int = 1

    @property
    def reach(self) -> tuple[int, int]:
        """The first and the last frame that it reads, counted from its row's."""
        earlier = {"flux": 1, "rise": self.taps, "fall": self.taps}.get(self.kind, 0)
        return self.first - earlier * self.step, self.first + (self.taps - 1) * self.step


@dataclass(frozen=True)
class Pools:
    """Pools side by side, which give a row for every ``stride`` frames of a clip."""

    pools: tuple[Pool, ...]
    stride: int = 1

    @cached_property
    def width(self) -> int:
        return sum(len(pool.columns) for pool in self.pools)

    @cached_property
    def taps(self) -> int:
        """How many values are read for a row."""
        return sum(len(pool.columns) * pool.taps for pool in self.pools)

    @cached_property
    def table(self) -> NDArray[np.int32]:
        """A ``Pooling`` of ``pooling.h`` for each pool."""
        targets = accumulate((len(pool.columns) for pool in self.pools), initial=0)
        entries = [
            (get_args(Kind).index(kind), columns.start, len(columns), *taps, target)
            for (kind, columns, *taps), target in zip(self.pools, targets, strict=False)
        ]
        return np.array(entries, np.int32)

    @cached_property
    def pool_of(self) -> NDArray[np.int32]:
        """For each column of a row, the index of its pool."""
        return np.arange(len(self.pools), dtype=np.int32).repeat(self.table[:, 2])

    def output_lengths(self, frames: Clips) -> Indices:
        needed = max(pool.columns.stop for pool in self.pools)
        require(frames.values.shape[1:] >= (needed,), f"These pools read {needed} columns.")
        return -(-frames.lengths // self.stride)


def contrasts_width(cells: Clips, backgrounds: Clips) -> int:
    """The number of ``CHANNELS`` that these give, once it is known that they fit together."""
    rows, bands = backgrounds.values.shape
    require(
        cells.values.shape == (rows, 2 * bands) and rows == cells.total and bands % GROUP == 0,
        "Each cell needs a level, a flux and a background for whole groups of bands.",
    )
    return int(sum(CHANNELS.values()) * bands // GROUP)


@dataclass(frozen=True)
class MultiscaleLayout:
    """The steps from frames of ``bands`` to rows, with ``stride`` frames to a cell."""

    bands: int
    stride: int
    background_cells: int = BACKGROUND_CELLS
    every: int = 1
    """One cell in so many gets its row."""

    def rows[Values](
        self,
        frames: Values,
        pool: Callable[[Values, Pools], Values],
        contrasts: Callable[[Values, Values], Values],
    ) -> Values:
        """The rows, by two operations of a backend or of an ONNX graph."""
        to_cells, *to_background, to_changes, to_rows = self._steps
        cells = background = pool(frames, to_cells)
        for pools in to_background:
            background = pool(background, pools)
        return pool(pool(contrasts(cells, background), to_changes), to_rows)

    @property
    def width(self) -> int:
        return self._steps[-1].width

    @cached_property
    def halo(self) -> tuple[int, int]:
        """The cells before and after its own on which a row depends."""
        reaches = [np.array([pool.reach for pool in each.pools]) for each in self._steps[1:]]
        before, after = (sum(int(f(each)) for each in reaches) for f in (np.min, np.max))
        return 2 - before, after  # a cell's flux and its glide each look one further back

    @cached_property
    def _steps(self) -> tuple[Pools, ...]:
        bands, groups, stride = range(self.bands), self.bands // GROUP, self.stride
        edges = [groups * edge for edge in accumulate(CHANNELS.values(), initial=0)]
        at = dict(zip(CHANNELS, map(range, edges, edges[1:]), strict=False))
        kinds: tuple[Kind, ...] = ("rise", "fall")
        changes = [Pool(kind, at["by group"], taps=span) for span in _SPANS for kind in kinds]
        at["texture"] = range(at["flux"].start, edges[-1] + groups * len(changes))
        taps = self.background_cells // 8
        return (
            Pools((Pool("mean", bands, taps=stride), Pool("flux", bands, taps=stride)), stride),
            Pools((Pool("mean", bands, -4, 8),)),
            Pools((Pool("min", bands, -4 * taps, taps, step=8),)),
            Pools((Pool("max", bands, 8 - 4 * taps, taps, step=8),)),
            Pools((Pool("mean", range(edges[-1])), *changes)),
            Pools(tuple(_row(at)), self.every),
        )


def _row(at: dict[str, range]) -> Iterator[Pool]:
    yield Pool("mean", at["by pair"])
    yield Pool("mean", at["by band"], -4, 8)
    yield Pool("mean", at["flux"], -2, 4)
    distance = 1
    for cells in (1, 1, 2, 4, 8, 16):
        columns = at["by four" if 1 < cells < 16 else "by group"]
        yield Pool("mean", columns, distance, cells)
        yield Pool("mean", columns, 1 - distance - cells, cells)
        distance += cells
    for first, cells in ((-4, 8), (-31, 32), (0, 32)):
        yield Pool("root", at["texture"], first, cells)
    for cells in (4, 32):
        yield Pool("max", at["spectrum"], -cells // 2, cells)
    yield Pool("mean", at["background"])
