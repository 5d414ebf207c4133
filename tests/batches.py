"""Streams of batches, made of plain arrays."""

import numpy as np

from fastasc.backend import select_backend
from fastasc.frontend.blocks import Batch
from fastasc.learning.examples import collect_examples

CPU = select_backend("cpu", threads=1)


def in_blocks(blocks):
    """One clip, with a batch for each of its blocks."""
    return [
        Batch.single(block, last=left == 1)
        for left, block in zip(range(len(blocks), 0, -1), blocks, strict=True)
    ]


def rows_of(front_end, *blocks):
    """The rows of one clip, whose frames come in these blocks."""
    halo = front_end.rows.halo()
    batches = (front_end.rows_of(CPU, batch, halo) for batch in in_blocks(blocks))
    return np.concatenate([batch.values for batch in batches if len(batch.values)])


def examples_of(clips, rows):
    return collect_examples(CPU, clips, map(Batch.single, rows))[0]
