"""Lets small inputs reach the tiles that only large ones would."""

from fastasc.backend.cuda.tiles import Tiling


def force_tiles(rank, monkeypatch):
    """Rank 0 is the largest tile that fits the GPU."""

    def choose(tiling, tiles, *shapes):
        return tiling.fitting(tiles)[: rank + 1][-1]

    monkeypatch.setattr(Tiling, "choose", choose)
