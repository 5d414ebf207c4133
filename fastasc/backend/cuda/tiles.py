"""Which shape of ``tile.cuh`` computes each matrix product."""

from dataclasses import dataclass

import numpy as np

from fastasc.backend.cuda.kernel import Kernel, blocks_for
from fastasc.backend.cuda.runtime import Gpu

TENSOR_CORE_CAPABILITY = 80
_PIECE_BYTES = 16
_SUMS_PADDING = 8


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
    """How many blocks a processor should have the registers for, in bf16."""

    def count(self, rows: int, columns: int) -> int:
        return blocks_for(rows, self.rows) * blocks_for(columns, self.columns)

    @property
    def threads(self) -> int:
        return 32 * self.rows // self.warp_rows * self.columns // self.warp_columns * self.splits

    @property
    def stage_bytes(self) -> int:
        """Enough for a slab of both factors, whichever way they lie. Each line has a gap."""
        return sum(
            2 * extent * self.slab + max(extent, self.slab) * _PIECE_BYTES
            for extent in (self.rows, self.columns)
        )

    @property
    def sums_bytes(self) -> int:
        return 4 * self.splits * self.rows * (self.columns + _SUMS_PADDING)


# Each list goes from large to small.
LAYER_TILES = (
    Tile(128, 128, 64, 64, slab=64, stages=3, resident_blocks=2),
    Tile(64, 64, 32, 32, slab=64, stages=4, splits=2, resident_blocks=2),
    Tile(32, 32, 32, 16, slab=128, stages=4, splits=4, resident_blocks=2),
)
INFERENCE_TILES = (LAYER_TILES[0], Tile(64, 64, 32, 32, slab=64, stages=4, resident_blocks=2))
"""Without splits, every tile adds in the same order."""
HEAD_TILES = (
    Tile(64, 32, 16, 32, slab=64, stages=4, resident_blocks=2),
    Tile(16, 32, 16, 32, slab=256, stages=2, splits=8),
)
UPDATE_TILES = (
    Tile(128, 128, 64, 32, slab=64, stages=3),
    Tile(64, 64, 32, 32, slab=64, stages=4, splits=2, resident_blocks=2),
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

    def fitting(self, tiles: tuple[Tile, ...]) -> list[Tile]:
        """Those whose sums, and two stages, fit in a block's shared memory."""
        room = self.gpu.shared_bytes
        return [tile for tile in tiles if max(2 * tile.stage_bytes, tile.sums_bytes) <= room]

    def choose(self, tiles: tuple[Tile, ...], *shapes: tuple[int, int]) -> Tile:
        """The largest tile that keeps most processors busy on products of these shapes."""
        for tile in self.fitting(tiles):
            if sum(tile.count(*shape) for shape in shapes) >= 0.9 * self.gpu.processors:
                break
        return tile

    def kernel(self, name: str, tile: Tile, **settings: int | str) -> Kernel:
        stages = min(tile.stages, self.gpu.shared_bytes // tile.stage_bytes)
        return Kernel.of(
            name,
            threads=tile.threads,
            shared_bytes=max(stages * tile.stage_bytes, tile.sums_bytes),
            Operand=self.operand,
            TILE_ROWS=tile.rows,
            TILE_COLUMNS=tile.columns,
            WARP_ROWS=tile.warp_rows,
            WARP_COLUMNS=tile.warp_columns,
            SLAB=tile.slab if self.bf16 else tile.slab // 2,
            STAGES=stages,
            SPLITS=tile.splits,
            RESIDENT_BLOCKS=tile.resident_blocks if self.bf16 else 1,
            **settings,
        )
