"""Gaussian mixtures on the GPU."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.cuda.clips import pool, upload_clips, upload_indices
from fastasc.backend.cuda.kernel import Kernel, blocks_for
from fastasc.backend.cuda.runtime import Runtime, on_device, zeros
from fastasc.backend.mixture import LEAST_COUNT, Mixtures
from fastasc.backend.values import Array, Clips, Scores

_THREADS = 128
_SHARES_PER_BLOCK = 8192
_MOST_PARTS = 256
_MOST_VALUES_PER_PASS = 2**26


class CudaMixtures:
    def __init__(self, runtime: Runtime, mixtures: Mixtures) -> None:
        self._runtime, self._mixtures = runtime, mixtures
        with runtime.active():
            self._parameters = self._upload("means", "scales", "peaks")
            runtime.wait()  # later calls may come on any stream

    def score(self, frames: Clips) -> Scores:
        runtime, classes = self._runtime, self._mixtures.classes
        most_rows = min(frames.total, blocks_for(_MOST_VALUES_PER_PASS, classes))
        with runtime.active():
            arguments = self._arguments(frames)
            scores = Scores(*runtime.empty((2, len(frames), classes), np.float32))
            by_frame = runtime.empty((most_rows, classes), np.float32)
            winners = runtime.empty(most_rows, np.int32)
            offsets = {"offsets": arguments["offsets"], "host_offsets": frames.offsets}
            for first_row in range(0, frames.total, most_rows):
                span = range(first_row, min(first_row + most_rows, frames.total))
                likelihoods = Kernel.of("likelihoods", _THREADS).bind(
                    blocks_for(len(span), _THREADS),
                    **arguments,
                    first_row=first_row,
                    rows=len(span),
                    classes=classes,
                    components=self._mixtures.components,
                    output=by_frame,
                    winners=winners,
                )
                runtime.launch(likelihoods)
                runtime.launch(pool(_THREADS, by_frame, winners, span, scores, **offsets))
        return scores

    def em(self, frames: Clips, least_variance: NDArray[np.float64], iterations: int) -> Mixtures:
        runtime, start = self._runtime, self._mixtures
        components, dims = start.components, start.dims
        threads = min(_THREADS, _SHARES_PER_BLOCK // components // 32 * 32)
        blocks = min(blocks_for(frames.total, threads), _MOST_PARTS)
        with runtime.active():
            # They change in place, so they are not those that score.
            learnt = self._upload("means", "scales", "peaks", "variances", "weights")
            parts = zeros(runtime, (blocks, components, 2 * dims + 1), np.float32)
            expectation = Kernel.of("expectation", threads, COMPONENTS=components).bind(
                blocks,
                **self._arguments(frames) | {name: learnt[name] for name in self._parameters},
                parts=parts,
            )
            maximisation = Kernel.of("maximisation", _THREADS).bind(
                components,
                parts=parts,
                count=blocks,
                dims=dims,
                least_count=LEAST_COUNT,
                least_variance=on_device(runtime, least_variance),
                sums=runtime.empty(parts.shape[1:], np.float64),
                **learnt,
            )
            for launch in (expectation, maximisation) * iterations:
                runtime.launch(launch)
            counts, *moments = (
                runtime.read(learnt[n])[0] for n in ("weights", "means", "variances")
            )
        return Mixtures.one(counts / counts.sum(), *moments)

    def _upload(self, *names: str) -> dict[str, Array]:
        return {name: on_device(self._runtime, getattr(self._mixtures, name)) for name in names}

    def _arguments(self, frames: Clips) -> dict[str, Any]:
        self._mixtures.check_frames(frames)
        frames = upload_clips(self._runtime, frames)
        return {
            "frames": frames.values,
            **upload_indices(self._runtime, starts=frames.starts, offsets=frames.offsets),
            "clips": len(frames),
            "dims": self._mixtures.dims,
            **self._parameters,
        }
