"""A network's launches over one batch, which training and ``fastasc.ops`` share."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

import numpy as np

from fastasc.backend.cuda import tiles
from fastasc.backend.cuda.kernel import Launch, blocks_for
from fastasc.backend.cuda.network import ALIGNMENT, DeviceLayer, check_indexable, widest
from fastasc.backend.cuda.runtime import Runtime, zeros
from fastasc.backend.values import Array

_LAYERS_PER_UPDATE = 8
_UPDATE_LAYER = np.dtype(
    [(name, np.uint64) for name in ("inputs", "deltas", "parameters", "velocity", "weights")]
    + [(name, np.int32) for name in ("depth", "width", "first_tile", "first_strip")]
    + [("rate_share", np.float32)],
    align=True,
)
"""``struct Layer`` of ``update.cu``."""


class Passes:
    """``deltas[i]`` holds the gradient at the outputs of layer ``i``, if that layer learns."""

    def __init__(
        self,
        runtime: Runtime,
        tiling: tiles.Tiling,
        layers: Sequence[DeviceLayer],
        rows: int,
        dropout: Sequence[float],
        seed: int,
        frozen: int = 0,
    ) -> None:
        check_indexable(rows, widest(layers))
        self._runtime, self._tiling, self._layers, self._rows = runtime, tiling, layers, rows
        self._dropout, self._seed, self._frozen = dropout, seed, frozen
        self._outputs = [runtime.empty((rows, layer.width), tiling.dtype) for layer in layers[:-1]]
        self.deltas = {
            layer.index: zeros(runtime, (rows, layer.width), tiling.dtype)
            for layer in layers[frozen:]
        }

    def inputs(self, batch: Array) -> list[Array]:
        """Of each layer."""
        return [batch, *self._outputs]

    def forward(self, batch: Array, first_step: Array, slot: int) -> list[Launch]:
        """The hidden layers, with the dropout of step ``first_step[0] + slot``."""
        launches = []
        for layer, inputs in zip(self._layers[:-1], self.inputs(batch), strict=False):
            tile = self._tiling.choose(tiles.LAYER_TILES, (self._rows, layer.width))
            launch = self._tiling.kernel("forward", tile).bind(
                tile.count(self._rows, layer.width),
                **layer.product(inputs, self._rows),
                outputs=self._outputs[layer.index],
                units=layer.units,
                layer=layer.index,
                dropout=self._dropout[layer.index + 1],
                seed=self._seed,
                first_step=first_step,
                slot=slot,
            )
            launches.append(launch)
        return launches

    def backward(self) -> list[Launch]:
        """From the last deltas to those of the first layer that learns."""
        return [self._backward(layer) for layer in self._layers[: self._frozen : -1]]

    def updates(
        self,
        batch: Array,
        velocity: Mapping[DeviceLayer, Array],
        rate: Array,
        rate_shares: Sequence[float],
        *,
        momentum: float,
        weight_decay: float,
    ) -> list[Launch]:
        """They move each layer that has a ``velocity``, at ``rate[0]`` times its share."""
        launches, inputs = [], self.inputs(batch)
        for first in range(0, len(velocity), _LAYERS_PER_UPDATE):
            layers = list(velocity)[first : first + _LAYERS_PER_UPDATE]
            shapes = [(layer.depth, layer.width) for layer in layers]
            tile = self._tiling.choose(tiles.UPDATE_TILES, *shapes)
            strips = [blocks_for(layer.width, ALIGNMENT) for layer in layers]
            firsts = [0, *accumulate([tile.count(*shape) for shape in shapes] + strips)]
            table = np.zeros(1, [("at", _UPDATE_LAYER, _LAYERS_PER_UPDATE)])
            for n, layer in enumerate(layers):
                i = layer.index
                arrays = inputs[i], self.deltas[i], layer.parameters, velocity[layer], layer.weights
                addresses = map(self._runtime.address, arrays)
                blocks = firsts[n], firsts[len(layers) + n]
                table["at"][0, n] = (*addresses, *shapes[n], *blocks, rate_shares[i])
            launch = self._tiling.kernel(
                "update", tile, MAX_LAYERS=_LAYERS_PER_UPDATE, STRIP=ALIGNMENT
            ).bind(
                firsts[-1],
                layers=table,
                count=len(layers),
                rows=self._rows,
                rate=rate,
                momentum=momentum,
                weight_decay=weight_decay,
            )
            launches.append(launch)
        return launches

    def _backward(self, layer: DeviceLayer) -> Launch:
        below = self._layers[layer.index - 1]
        tile = self._tiling.choose(tiles.LAYER_TILES, (self._rows, below.width))
        return self._tiling.kernel("backward", tile).bind(
            tile.count(self._rows, below.width),
            deltas=self.deltas[layer.index],
            weights=layer.weights,
            inputs=self._outputs[below.index],
            input_deltas=self.deltas[below.index],
            rows=self._rows,
            depth=layer.width,
            width=below.width,
            dropout=self._dropout[layer.index],
        )
