"""Clips on the GPU: their way there, their moments, and the pooling of their frames' scores."""

from collections.abc import Sequence
from itertools import accumulate, groupby, pairwise

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.cuda.kernel import Kernel, Launch, blocks_for
from fastasc.backend.cuda.runtime import Runtime, on_device
from fastasc.backend.values import Array, Clips, Indices, Scores

_THREADS = 256
_WORTH_A_COPY = 2**18
"""Joining so many values on the host takes longer than a copy of their own to the GPU."""


def concatenate(runtime: Runtime, arrays: Sequence[Array]) -> Array:
    """One array on the GPU. Neighbours that are small and on the host go there in one copy."""
    if len(arrays) == 1:
        return on_device(runtime, arrays[0])
    joined = runtime.empty((sum(map(len, arrays)), *arrays[0].shape[1:]), np.float32)
    start = 0
    for small, run in groupby(arrays, lambda a: a.size < _WORTH_A_COPY and not runtime.owns(a)):
        for array in [np.concatenate([*run])] if small else run:
            copy = runtime.copy if runtime.owns(array) else runtime.write
            copy(joined[start : start + len(array)], array)
            start += len(array)
    return joined


def pack(runtime: Runtime, frames: Clips) -> Array:
    if not runtime.owns(frames.values):
        return upload_clips(runtime, frames).values
    output = runtime.empty((frames.total, *frames.values.shape[1:]), np.float32)
    launch = Kernel.of("pack", _THREADS).bind(
        blocks_for(output.size, _THREADS),
        values=frames.values,
        **upload_indices(runtime, starts=frames.starts, offsets=frames.offsets),
        clips=len(frames),
        width=output.size // frames.total,
        output=output,
    )
    runtime.launch(launch)
    return output


def moments(runtime: Runtime, rows: Clips) -> NDArray[np.float64]:
    rows, width = upload_clips(runtime, rows), rows.values.shape[1]
    output = runtime.empty((len(rows), 2, width), np.float64)
    launch = Kernel.of("moments", _THREADS).bind(
        len(rows) * blocks_for(width, 32),
        rows=rows.values,
        **upload_indices(runtime, starts=rows.starts, lengths=rows.lengths),
        width=width,
        output=output,
    )
    runtime.launch(launch)
    return runtime.read(output)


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
