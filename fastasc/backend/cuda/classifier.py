"""Inference on the GPU, from frames to each clip's scores."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from fastasc.backend.cuda import tiles
from fastasc.backend.cuda.clips import pool, upload_clips, upload_indices
from fastasc.backend.cuda.kernel import Kernel, Launch, blocks_for
from fastasc.backend.cuda.network import DeviceLayer, over_window, upload_layers, widest
from fastasc.backend.cuda.runtime import Runtime, zeros
from fastasc.backend.values import Array, Clips, Indices, Layer, Network, Scores

_MOST_VALUES_PER_PASS = 2**26
_MOST_BYTES_PER_UPLOAD = 2**28
_FRAME_ALIGNMENT = 8
"""So that every window starts where a copy of 16 bytes may."""
_THREADS = 512


@dataclass(frozen=True, eq=False)
class _Rows:
    """Each clip has a margin of rows after its own, whose windows straddle two clips."""

    frames: Array
    starts: Array
    offsets: Array
    host_offsets: Indices
    spans: list[range]
    """The rows of each pass through the network. The first is the longest."""
    buffers: Array


class CudaClassifier:
    """A frame's probabilities do not depend on the other frames, or on how many there are."""

    def __init__(self, runtime: Runtime, tiling: tiles.Tiling, network: Network) -> None:
        self._runtime, self._tiling, self._network = runtime, tiling, network
        (self._classes,) = network.heads
        aligned = _with_aligned_frames(network)
        self._pitch, self._margin = aligned.bands, network.context - 1
        self._layers = upload_layers(runtime, tiling, aligned.layers)
        self._mean = over_window(runtime, aligned, aligned.mean)
        self._scale = over_window(runtime, aligned, aligned.scale)
        self._no_step = zeros(runtime, 1, np.uint32)
        self._head_tile = tiling.fitting(tiles.HEAD_TILES)[0]
        self._normalise = Kernel.of("normalise", _THREADS, Operand=tiling.operand)
        self._classify = tiling.kernel(
            "classify", self._head_tile, SIGMOID=network.link == "sigmoid"
        )
        runtime.wait()  # scoring may happen on any stream

    def score(self, frames: Clips) -> Scores:
        self._network.check_frames(frames)
        runtime = self._runtime
        with runtime.active():
            confidence, votes = runtime.empty((2, len(frames), self._classes), np.float32)
            for clips, group in self._groups_on_device(frames):
                for launch in self._scoring(group, Scores(confidence[clips], votes[clips])):
                    runtime.launch(launch)
        return Scores(confidence, votes)

    def activations(self, frames: Clips, layer: int) -> Array:
        self._network.check_frames(frames)
        self._network.check_layer(layer)
        runtime, top = self._runtime, self._layers[layer]
        with runtime.active():
            out = runtime.empty((frames.total, top.units), np.float32)
            for clips, group in self._groups_on_device(frames):
                for launch in self._activating(group, top, out[frames.offsets[clips.start] :]):
                    runtime.launch(launch)
        return out

    def _groups_on_device(self, frames: Clips) -> Iterator[tuple[slice, Clips]]:
        if self._runtime.owns(frames.values):
            yield slice(0, len(frames)), frames
            return
        room = min(self._runtime.free_bytes() // 4 + 1, _MOST_BYTES_PER_UPLOAD)
        groups = frames.offsets[:-1] * frames.values[0].nbytes // room
        for first, stop in pairwise([0, *np.flatnonzero(np.diff(groups)) + 1, len(frames)]):
            yield slice(first, stop), upload_clips(self._runtime, frames.take(range(first, stop)))

    def _scoring(self, frames: Clips, scores: Scores) -> Iterator[Launch]:
        runtime, head, rows = self._runtime, self._layers[-1], self._lay_out(frames)
        probabilities = runtime.empty((len(rows.spans[0]), head.width), np.float32)
        winners = runtime.empty(len(rows.spans[0]), np.int32)
        for span in rows.spans:
            product = yield from self._up_to(head, rows, span)
            yield self._classify.bind(
                self._head_tile.count(len(span), 1),
                **product,
                probabilities=probabilities,
                classes=self._classes,
                winners=winners,
            )
            yield pool(
                _THREADS,
                probabilities,
                winners,
                span,
                scores,
                offsets=rows.offsets,
                host_offsets=rows.host_offsets,
                margin=self._margin,
            )

    def _activating(self, frames: Clips, layer: DeviceLayer, out: Array) -> Iterator[Launch]:
        rows, tile = self._lay_out(frames), self._head_tile
        for span in rows.spans:
            product = yield from self._up_to(layer, rows, span)
            yield self._tiling.kernel("outputs", tile).bind(
                tile.count(len(span), layer.width),
                **product,
                matrix=out,
                units=layer.units,
                rectifies=layer is not self._layers[-1],
                first_row=span.start,
                offsets=rows.offsets,
                clips=len(frames),
                margin=self._margin,
            )

    def _lay_out(self, frames: Clips) -> _Rows:
        runtime, clips, margin = self._runtime, len(frames), self._margin
        offsets = frames.offsets + margin * np.arange(clips + 1)
        table = upload_indices(runtime, starts=frames.starts, offsets=offsets)
        total, width = int(offsets[-1]) - margin, widest(self._layers)
        most = blocks_for(total, blocks_for(total * width, _MOST_VALUES_PER_PASS))
        spans = [range(first, min(first + most, total)) for first in range(0, total, most)]
        buffers = runtime.empty((2, (most + margin) * width), self._tiling.dtype)
        return _Rows(frames.values, **table, host_offsets=offsets, spans=spans, buffers=buffers)

    def _up_to(
        self, top: DeviceLayer, rows: _Rows, span: range
    ) -> Generator[Launch, None, dict[str, Any]]:
        """Compute the inputs of ``top``, and return the arguments of its product."""
        count, layers = len(span), self._layers[: top.index + 1]
        yield self._normalise.bind(
            blocks_for((count + self._margin) * self._pitch, 4 * _THREADS),
            frames=rows.frames,
            starts=rows.starts,
            offsets=rows.offsets,
            clips=len(rows.starts),
            bands=self._network.bands,
            context=self._margin + 1,
            mean=self._mean,
            scale=self._scale,
            first_row=span.start,
            rows=count + self._margin,
            pitch=self._pitch,
            inputs=rows.buffers[0],
        )
        products = [layer.product(rows.buffers[layer.index % 2], count) for layer in layers]
        products[0].update(pitch=self._pitch, depth=layers[0].inputs)
        for layer in layers[:-1]:
            tile = self._tiling.choose(tiles.INFERENCE_TILES, (count, layer.width))
            yield self._tiling.kernel("forward", tile).bind(
                tile.count(count, layer.width),
                **products[layer.index],
                outputs=rows.buffers[1 - layer.index % 2],
                units=layer.units,
                layer=layer.index,
                dropout=0,
                seed=0,
                first_step=self._no_step,
                slot=0,
            )
        return products[-1]


def _with_aligned_frames(network: Network) -> Network:
    """The same function, of frames that are padded with zeros."""
    padding, (first, *rest) = (0, -network.bands % _FRAME_ALIGNMENT), network.layers
    by_frame = first.weights.reshape(network.context, network.bands, -1)
    weights = np.pad(by_frame, ((0, 0), padding, (0, 0))).reshape(-1, first.outputs)
    mean, scale = np.pad(network.mean, padding), np.pad(network.scale, padding)
    return replace(network, mean=mean, scale=scale, layers=(Layer(weights, first.bias), *rest))
