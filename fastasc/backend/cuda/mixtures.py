"""Gaussian mixtures on the GPU."""

from typing import Any

import numpy as np

from fastasc.backend.cuda.kernel import Kernel, blocks_for
from fastasc.backend.cuda.runtime import Runtime, on_device, zeros
from fastasc.backend.mixture import Mixtures, Moments
from fastasc.backend.values import Clips, Scores

_THREADS = 128
_SHARES_PER_BLOCK = 8192
_MOST_PARTS = 256
_MOST_VALUES_PER_PASS = 2**26


class CudaMixtures:
    def __init__(self, runtime: Runtime, mixtures: Mixtures) -> None:
        self._runtime, self._mixtures = runtime, mixtures
        with runtime.active():
            self._parameters = {
                name: on_device(runtime, getattr(mixtures, name))
                for name in ("means", "scales", "peaks")
            }
            runtime.wait()  # later calls may come on any stream

    def score(self, frames: Clips) -> Scores:
        runtime, classes = self._runtime, self._mixtures.classes
        most_rows = min(frames.total, blocks_for(_MOST_VALUES_PER_PASS, classes))
        with runtime.active():
            arguments = self._arguments(frames)
            confidence, votes = runtime.empty((2, len(frames), classes), np.float32)
            by_frame = runtime.empty((most_rows, classes), np.float32)
            winners = runtime.empty(most_rows, np.int32)
            for first_row in range(0, frames.total, most_rows):
                rows = min(most_rows, frames.total - first_row)
                span = {"first_row": first_row, "rows": rows, "classes": classes}
                likelihoods = Kernel.of("likelihoods", _THREADS).bind(
                    blocks_for(rows, _THREADS),
                    **arguments,
                    **span,
                    components=self._mixtures.components,
                    output=by_frame,
                    winners=winners,
                )
                ends = (first_row, first_row + rows - 1)
                first, last = frames.offsets.searchsorted(ends, "right") - 1
                pool = Kernel.of("pool", _THREADS).bind(
                    (last - first + 1) * blocks_for(classes, 32),
                    **span,
                    probabilities=by_frame,
                    winners=winners,
                    width=classes,
                    offsets=arguments["offsets"],
                    margin=0,
                    first_clip=first,
                    confidence=confidence,
                    votes=votes,
                )
                runtime.launch(likelihoods)
                runtime.launch(pool)
        return Scores(confidence, votes)

    def moments(self, frames: Clips) -> Moments:
        runtime, ((components, dims),) = self._runtime, (m.shape for m in self._mixtures.means)
        threads = min(_THREADS, _SHARES_PER_BLOCK // components // 32 * 32)
        blocks = min(blocks_for(frames.total, threads), _MOST_PARTS)
        kernel = Kernel.of("expectation", threads, COMPONENTS=components)
        with runtime.active():
            parts = zeros(runtime, (blocks, components, 2 * dims + 1), np.float32)
            runtime.launch(kernel.bind(blocks, **self._arguments(frames), parts=parts))
            return Moments.of_parts(runtime.read(parts))

    def _arguments(self, frames: Clips) -> dict[str, Any]:
        self._mixtures.check_frames(frames)
        runtime, clips = self._runtime, len(frames)
        if not runtime.owns(frames.values):  # only these clips, of an array that may not fit
            values = np.concatenate([frames[clip] for clip in range(clips)])
            frames = Clips.packed(on_device(runtime, values), frames.lengths)
        table = on_device(runtime, np.concatenate([frames.starts, frames.offsets]))
        places = {"frames": frames.values, "starts": table[:clips], "offsets": table[clips:]}
        return {**places, "clips": clips, "dims": self._mixtures.dims, **self._parameters}
