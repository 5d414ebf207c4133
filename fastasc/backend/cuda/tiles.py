"""Which shape of ``tile.cuh`` computes each matrix product."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from fastasc.backend.cuda.kernel import Kernel, blocks_for
from fastasc.backend.cuda.runtime import Gpu

TENSOR_CORE_CAPABILITY = 80
_PIECE_BYTES = 16
_SUMS_PADDING = 8

# For each kernel, whether the depth is the first index of its left and of its right factor.
_DEPTH_FIRST = {
    "forward": (False, True),
    "loss": (False, True),
    "classify": (False, True),
    "backward": (False, False),
    "update": (True, True),
}


@dataclass(frozen=True)
class Tile:
    """The settings that ``tile.cuh`` explains. In fp32 the slab is half as deep."""

    rows: int
    columns: int
    warp_rows: int
    warp_columns: int
    slab: int
    stages: int
    splits: int = 1
    resident_blocks: int = 1
    """How many blocks a processor should have the registers for."""

    def count(self, rows: int, columns: int) -> int:
        return blocks_for(rows, self.rows) * blocks_for(columns, self.columns)


# Each list goes from large to small.
LAYER_TILES = (
    Tile(128, 128, 64, 32, slab=64, stages=3, resident_blocks=2),
    Tile(64, 64, 32, 32, slab=64, stages=4, splits=2, resident_blocks=2),
    Tile(32, 32, 32, 16, slab=128, stages=4, splits=4, resident_blocks=2),
)
HEAD_TILES = (
    Tile(64, 32, 16, 32, slab=64, stages=4, resident_blocks=2),
    Tile(16, 32, 16, 32, slab=256, stages=2, splits=8),
)
UPDATE_TILES = (
    Tile(128, 128, 64, 32, slab=64, stages=3),
    Tile(64, 64, 32, 32, slab=128, stages=3, splits=2, resident_blocks=2),
)


@dataclass(frozen=True)
class Tiling:
    """The products of one GPU at one precision."""

    gpu: Gpu
    bf16: bool

    @property
    def dtype(self) -> type[np.generic]:
        """How operands are stored."""
        return np.uint16 if self.bf16 else np.float32

    @property
    def operand(self) -> str:
        return "unsigned short" if self.bf16 else "float"

    def choose(self, tiles: tuple[Tile, ...], *shapes: tuple[int, int]) -> Tile:
        """The largest tile that keeps most processors busy on products of these shapes."""
        for tile in tiles:
            if sum(tile.count(*shape) for shape in shapes) >= 0.9 * self.gpu.processors:
                break
        return tile

    def kernel(self, name: str, tile: Tile, **settings: int) -> Kernel:
        return _tiled_kernel(self, name, tile, **settings)


@cache
def _tiled_kernel(tiling: Tiling, name: str, tile: Tile, **settings: int) -> Kernel:
    slab = tile.slab if tiling.bf16 else tile.slab // 2
    itemsize = np.dtype(tiling.dtype).itemsize
    stage_bytes = sum(
        extent * slab * itemsize + (slab if depth_first else extent) * _PIECE_BYTES
        for extent, depth_first in zip((tile.rows, tile.columns), _DEPTH_FIRST[name], strict=True)
    )
    stages = min(tile.stages, tiling.gpu.shared_bytes // stage_bytes)
    sums_bytes = 4 * tile.splits * tile.rows * (tile.columns + _SUMS_PADDING)
    warps = tile.rows // tile.warp_rows * tile.columns // tile.warp_columns * tile.splits
    return Kernel.of(
        name,
        threads=32 * warps,
        shared_bytes=max(stages * stage_bytes, sums_bytes),
        Operand=tiling.operand,
        TILE_ROWS=tile.rows,
        TILE_COLUMNS=tile.columns,
        WARP_ROWS=tile.warp_rows,
        WARP_COLUMNS=tile.warp_columns,
        SLAB=slab,
        STAGES=stages,
        SPLITS=tile.splits,
        RESIDENT_BLOCKS=tile.resident_blocks,
        **settings,
    )
