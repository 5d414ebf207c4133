"""Inference on the GPU, from frames to each clip's scores."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from fastasc.backend.cuda import tiles
from fastasc.backend.cuda.kernel import Kernel, Launch, blocks_for
from fastasc.backend.cuda.network import DeviceNetwork
from fastasc.backend.cuda.runtime import Runtime, on_device, zeros
from fastasc.backend.values import Array, Clips, Layer, Network, Scores

_MOST_VALUES_PER_PASS = 2**26
_MOST_BYTES_PER_UPLOAD = 2**28
_FRAME_ALIGNMENT = 8
"""So that every window starts where a copy of 16 bytes may."""
_THREADS = 512


class CudaClassifier:
    """Its tiles never change, so a frame's probabilities do not depend on the other frames."""

    def __init__(self, runtime: Runtime, tiling: tiles.Tiling, network: Network) -> None:
        self._runtime, self._tiling, self._host_network = runtime, tiling, network
        (self._classes,) = network.heads
        aligned = _with_aligned_frames(network)
        self._pitch, self._margin = aligned.bands, network.context - 1
        self._network = DeviceNetwork(runtime, tiling, aligned)
        self._no_step = zeros(runtime, 1, np.uint32)
        layer_tile, head_tile = (
            tiling.fitting(among)[0] for among in (tiles.LAYER_TILES, tiles.HEAD_TILES)
        )
        self._forward = tiling.kernel("forward", layer_tile), layer_tile
        self._classify = tiling.kernel("classify", head_tile), head_tile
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
        room = min(self._runtime.free_bytes() // 4 + 1, _MOST_BYTES_PER_UPLOAD)
        groups = frames.offsets[:-1] * frames.values[0].nbytes // room
        for first, stop in pairwise([0, *np.flatnonzero(np.diff(groups)) + 1, len(frames)]):
            values = np.concatenate([frames[clip] for clip in range(first, stop)])
            group = Clips.packed(on_device(self._runtime, values), frames.lengths[first:stop])
            yield slice(first, stop), group

    def _launches(self, frames: Clips, scores: Scores) -> Iterator[Launch]:
        """Each clip has a margin of rows after its own, whose windows straddle two clips."""
        runtime, clips, margin = self._runtime, len(frames), self._margin
        offsets = frames.offsets + margin * np.arange(clips + 1)
        table = on_device(runtime, np.concatenate([frames.starts, offsets]))
        total, widest = int(offsets[-1]) - margin, self._network.widest
        most_rows = blocks_for(total, blocks_for(total * widest, _MOST_VALUES_PER_PASS))
        buffers = tuple(runtime.empty((2, (most_rows + margin) * widest), self._tiling.dtype))
        probabilities = runtime.empty((most_rows, self._network.layers[-1].width), np.float32)
        winners = runtime.empty(most_rows, np.int32)

        for first_row in range(0, total, most_rows):
            rows = min(most_rows, total - first_row)
            yield Kernel.of("normalise", _THREADS, Operand=self._tiling.operand).bind(
                blocks_for((rows + margin) * self._pitch, 4 * _THREADS),
                frames=frames.values,
                starts=table[:clips],
                offsets=table[clips:],
                clips=clips,
                bands=self._host_network.bands,
                context=margin + 1,
                mean=self._network.mean,
                scale=self._network.scale,
                first_row=first_row,
                rows=rows + margin,
                pitch=self._pitch,
                inputs=buffers[0],
            )
            yield from self._layers(rows, buffers, probabilities, winners)

            first, last = offsets.searchsorted((first_row, first_row + rows - 1), "right") - 1
            yield Kernel.of("pool", _THREADS).bind(
                (last - first + 1) * blocks_for(self._classes, 32),
                probabilities=probabilities,
                winners=winners,
                rows=rows,
                width=probabilities.shape[1],
                classes=self._classes,
                first_row=first_row,
                offsets=table[clips:],
                margin=margin,
                first_clip=first,
                confidence=scores.confidence,
                votes=scores.votes,
            )

    def _layers(
        self, rows: int, buffers: tuple[Array, ...], probabilities: Array, winners: Array
    ) -> Iterator[Launch]:
        *hidden, head = self._network.layers
        products = [layer.product(buffers[layer.index % 2], rows) for layer in (*hidden, head)]
        products[0].update(pitch=self._pitch, depth=self._network.layers[0].inputs)
        kernel, tile = self._forward
        for layer in hidden:
            yield kernel.bind(
                tile.count(rows, layer.width),
                **products[layer.index],
                outputs=buffers[1 - layer.index % 2],
                units=layer.units,
                layer=layer.index,
                dropout=0,
                seed=0,
                first_step=self._no_step,
                slot=0,
            )
        kernel, tile = self._classify
        yield kernel.bind(
            tile.count(rows, 1),
            **products[-1],
            probabilities=probabilities,
            classes=self._classes,
            winners=winners,
        )


def _with_aligned_frames(network: Network) -> Network:
    """The same function, of frames that are padded with zeros."""
    padding, (first, *rest) = (0, -network.bands % _FRAME_ALIGNMENT), network.layers
    by_frame = first.weights.reshape(network.context, network.bands, -1)
    weights = np.pad(by_frame, ((0, 0), padding, (0, 0))).reshape(-1, first.outputs)
    mean, scale = np.pad(network.mean, padding), np.pad(network.scale, padding)
    return Network(mean, scale, network.context, (Layer(weights, first.bias), *rest), network.heads)
