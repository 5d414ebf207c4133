"""Clips on the GPU: their way there, and the pooling of their frames' scores."""

from itertools import accumulate, pairwise

import numpy as np

from fastasc.backend.cuda.kernel import Kernel, Launch, blocks_for
from fastasc.backend.cuda.runtime import Runtime, on_device
from fastasc.backend.values import Array, Clips, Indices, Scores


def upload_clips(runtime: Runtime, frames: Clips) -> Clips:
    """Unless they are there already. Only these clips go, of an array that may not fit."""
    if runtime.owns(frames.values):
        return frames
    values = np.concatenate([frames[clip] for clip in range(len(frames))])
    return Clips.packed(on_device(runtime, values), frames.lengths)


def upload_indices(runtime: Runtime, **arrays: Indices) -> dict[str, Array]:
    """Under the same names. One copy takes them all, as a copy costs more than its bytes."""
    joined = on_device(runtime, np.concatenate([*arrays.values()]))
    edges = pairwise(accumulate(map(len, arrays.values()), initial=0))
    return {name: joined[start:stop] for name, (start, stop) in zip(arrays, edges, strict=True)}


def pool(
    threads: int,
    by_row: Array,
    winners: Array,
    span: range,
    scores: Scores,
    *,
    offsets: Array,
    host_offsets: Indices,
    margin: int = 0,
) -> Launch:
    """Add the rows of ``span`` to their clips' scores, as ``pool.cu`` lays them out."""
    first, last = host_offsets.searchsorted((span[0], span[-1]), "right") - 1
    classes = scores.confidence.shape[1]
    return Kernel.of("pool", threads).bind(
        (last - first + 1) * blocks_for(classes, 32),
        probabilities=by_row,
        winners=winners,
        rows=len(span),
        width=by_row.shape[1],
        classes=classes,
        first_row=span.start,
        offsets=offsets,
        margin=margin,
        first_clip=first,
        confidence=scores.confidence,
        votes=scores.votes,
    )
