"""One step of SGD as a list of launches, and the memory that they work in."""

from itertools import accumulate

import numpy as np

from fastasc.backend.cuda import tiles
from fastasc.backend.cuda.kernel import Launch, blocks_for
from fastasc.backend.cuda.network import ALIGNMENT, DeviceLayer, DeviceNetwork, upload
from fastasc.backend.cuda.runtime import Runtime, on_device, zeros
from fastasc.backend.values import Array, Training

_LAYERS_PER_UPDATE = 8
_UPDATE_LAYER = np.dtype(
    [(name, np.uint64) for name in ("inputs", "deltas", "parameters", "velocity", "weights")]
    + [(name, np.int32) for name in ("depth", "width", "first_tile", "first_strip")]
    + [("rate_share", np.float32)],
    align=True,
)
"""``struct Layer`` of ``update.cu``."""


class Step:
    """A launch forward a layer, one backward a hidden layer that learns, and one update."""

    def __init__(
        self,
        runtime: Runtime,
        tiling: tiles.Tiling,
        training: Training,
        network: DeviceNetwork,
        rows: int,
    ) -> None:
        self._runtime, self._tiling, self._training, self._rows = runtime, tiling, training, rows
        self._layers = network.layers
        self._learning = network.layers[training.frozen :]
        *hidden, head = network.layers

        self.first_step = on_device(runtime, np.array([training.first_step], np.uint32))
        self.rate = zeros(runtime, 1, np.float32)
        self.losses = zeros(runtime, rows, np.float64)
        self._outputs = [runtime.empty((rows, layer.width), tiling.dtype) for layer in hidden]
        self._logits = runtime.empty((rows, head.width), np.float32)
        self._deltas = {
            layer: zeros(runtime, (rows, layer.width), tiling.dtype) for layer in self._learning
        }
        velocity = [upload(runtime, layer) for layer in training.velocity] or [
            zeros(runtime, layer.parameters.shape, np.float32) for layer in self._learning
        ]
        self.velocity = dict(zip(self._learning, velocity, strict=True))
        self._targets = on_device(runtime, training.targets)
        self._head_weights = on_device(runtime, np.array(training.head_weights, np.float32))
        self._head_offsets = on_device(
            runtime, np.array([0, *accumulate(training.network.heads)], np.int32)
        )

    def launches(self, slot: int, batch: Array, row_clips: Array) -> list[Launch]:
        """Step ``first_step + slot``, on a batch that has been gathered."""
        inputs = [batch, *self._outputs]
        return [
            *(self._forward(layer, inputs[layer.index], slot) for layer in self._layers[:-1]),
            self._loss(inputs[-1], row_clips, slot),
            *(self._backward(layer) for layer in self._learning[:0:-1]),
            *(
                self._update(self._learning[first : first + _LAYERS_PER_UPDATE], inputs)
                for first in range(0, len(self._learning), _LAYERS_PER_UPDATE)
            ),
        ]

    def _forward(self, layer: DeviceLayer, inputs: Array, slot: int) -> Launch:
        tile = self._tiling.choose(tiles.LAYER_TILES, (self._rows, layer.width))
        return self._tiling.kernel("forward", tile).bind(
            tile.count(self._rows, layer.width),
            **layer.product(inputs, self._rows),
            outputs=self._outputs[layer.index],
            units=layer.units,
            layer=layer.index,
            dropout=self._training.dropout[layer.index + 1],
            seed=self._training.seed,
            first_step=self.first_step,
            slot=slot,
        )

    def _loss(self, inputs: Array, row_clips: Array, slot: int) -> Launch:
        head = self._layers[-1]
        tile = self._tiling.choose(tiles.HEAD_TILES, (self._rows, 1))
        return self._tiling.kernel("loss", tile).bind(
            tile.count(self._rows, 1),
            **head.product(inputs, self._rows),
            logits=self._logits,
            heads=len(self._head_weights),
            head_offsets=self._head_offsets,
            head_weights=self._head_weights,
            targets=self._targets,
            row_clips=row_clips,
            first_step=self.first_step,
            slot=slot,
            mixup=self._training.mixup,
            seed=self._training.seed,
            deltas=self._deltas[head],
            losses=self.losses,
        )

    def _backward(self, layer: DeviceLayer) -> Launch:
        below = self._layers[layer.index - 1]
        tile = self._tiling.choose(tiles.LAYER_TILES, (self._rows, below.width))
        return self._tiling.kernel("backward", tile).bind(
            tile.count(self._rows, below.width),
            deltas=self._deltas[layer],
            weights=layer.weights,
            inputs=self._outputs[below.index],
            input_deltas=self._deltas[below],
            rows=self._rows,
            depth=layer.width,
            width=below.width,
            dropout=self._training.dropout[layer.index],
        )

    def _update(self, layers: list[DeviceLayer], inputs: list[Array]) -> Launch:
        shapes = [(layer.depth, layer.width) for layer in layers]
        tile = self._tiling.choose(tiles.UPDATE_TILES, *shapes)
        firsts = [
            0,
            *accumulate(
                [tile.count(*shape) for shape in shapes]
                + [blocks_for(layer.width, ALIGNMENT) for layer in layers]
            ),
        ]
        table = np.zeros(1, [("at", _UPDATE_LAYER, _LAYERS_PER_UPDATE)])
        for n, layer in enumerate(layers):
            arrays = (
                inputs[layer.index],
                self._deltas[layer],
                layer.parameters,
                self.velocity[layer],
                layer.weights,
            )
            addresses = map(self._runtime.address, arrays)
            share = self._training.rate_share(layer.index)
            table["at"][0, n] = (*addresses, *shapes[n], firsts[n], firsts[len(layers) + n], share)
        kernel = self._tiling.kernel("update", tile, MAX_LAYERS=_LAYERS_PER_UPDATE, STRIP=ALIGNMENT)
        return kernel.bind(
            firsts[-1],
            layers=table,
            count=len(layers),
            rows=self._rows,
            rate=self.rate,
            momentum=self._training.momentum,
            weight_decay=self._training.weight_decay,
        )
