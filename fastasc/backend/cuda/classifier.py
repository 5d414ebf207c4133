"""Inference on the GPU, from frames to each clip's scores."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from fastasc.backend.cuda import tiles
from fastasc.backend.cuda.kernel import Kernel, Launch, blocks_for
from fastasc.backend.cuda.network import DeviceNetwork
from fastasc.backend.cuda.runtime import Runtime, on_device, zeros
from fastasc.backend.values import Array, Clips, Network, Scores

_MOST_VALUES_PER_PASS = 2**26
_MOST_BYTES_PER_UPLOAD = 2**28
_POOL_THREADS = 512


class CudaClassifier:
    """Its tiles never change, so a frame's probabilities do not depend on the other frames."""

    def __init__(self, runtime: Runtime, tiling: tiles.Tiling, network: Network) -> None:
        self._runtime, self._tiling, self._host_network = runtime, tiling, network
        (self._classes,) = network.heads
        self._network = DeviceNetwork(runtime, tiling, network)
        self._no_step = zeros(runtime, 1, np.uint32)
        runtime.wait()  # scoring may happen on any stream

    def score(self, frames: Clips) -> Scores:
        self._host_network.check_frames(frames)
        runtime = self._runtime
        with runtime.active():
            confidence, votes = runtime.empty((2, len(frames), self._classes), np.float32)
            for clips, group in self._groups_on_device(frames):
                for launch in self._launches(group, Scores(confidence[clips], votes[clips])):
                    runtime.launch(launch)
        return Scores(confidence, votes)

    def _groups_on_device(self, frames: Clips) -> Iterator[tuple[slice, Clips]]:
        if self._runtime.owns(frames.values):
            yield slice(None), frames
            return
        groups = frames.offsets[:-1] * frames.values[0].nbytes // self._room()
        for first, stop in pairwise([0, *np.flatnonzero(np.diff(groups)) + 1, len(frames)]):
            values = np.concatenate([frames[clip] for clip in range(first, stop)])
            group = Clips.packed(on_device(self._runtime, values), frames.lengths[first:stop])
            yield slice(first, stop), group

    def _room(self) -> int:
        return max(min(self._runtime.free_bytes() // 4, _MOST_BYTES_PER_UPLOAD), 1)

    def _launches(self, frames: Clips, scores: Scores) -> Iterator[Launch]:
        runtime, layers = self._runtime, self._network.layers
        passes = blocks_for(frames.total * self._network.widest, _MOST_VALUES_PER_PASS)
        most_rows = blocks_for(frames.total, passes)
        buffers = runtime.empty((2, most_rows * self._network.widest), self._tiling.dtype)
        probabilities = runtime.empty((most_rows, layers[-1].width), np.float32)
        winners = runtime.empty(most_rows, np.int32)
        source = self._network.frame_arguments(frames)

        for first_row in range(0, frames.total, most_rows):
            rows = min(most_rows, frames.total - first_row)
            inputs = [
                buffers[layer.index % 2, : rows * layer.depth].reshape(rows, layer.depth)
                for layer in layers
            ]
            yield self._network.windows("stack", inputs[0], **source, first_row=first_row)
            yield from self._layers(inputs, probabilities, winners)

            edges = np.searchsorted(frames.offsets, [first_row, first_row + rows - 1], "right")
            yield Kernel.of("pool", _POOL_THREADS).bind(
                (edges[1] - edges[0] + 1) * blocks_for(self._classes, 32),
                probabilities=probabilities,
                winners=winners,
                rows=rows,
                width=layers[-1].width,
                classes=self._classes,
                first_row=first_row,
                offsets=source["offsets"],
                first_clip=edges[0] - 1,
                confidence=scores.confidence,
                votes=scores.votes,
            )

    def _layers(
        self, inputs: list[Array], probabilities: Array, winners: Array
    ) -> Iterator[Launch]:
        *hidden, head = self._network.layers
        rows, tile = len(inputs[0]), tiles.LAYER_TILES[0]
        for layer in hidden:
            yield self._tiling.kernel("forward", tile).bind(
                tile.count(rows, layer.width),
                **layer.product(inputs[layer.index]),
                outputs=inputs[layer.index + 1],
                units=layer.units,
                dropout=0,
                seed=0,
                first_step=self._no_step,
                slot=0,
            )
        tile = tiles.HEAD_TILES[0]
        yield self._tiling.kernel("classify", tile).bind(
            tile.count(rows, 1),
            **head.product(inputs[-1]),
            probabilities=probabilities,
            classes=self._classes,
            winners=winners,
        )
