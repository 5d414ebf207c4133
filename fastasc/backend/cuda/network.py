"""A network in the GPU's memory, laid out as the kernels read it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastasc.backend.cuda.kernel import Kernel, Launch, blocks_for
from fastasc.backend.cuda.runtime import Runtime, on_device
from fastasc.backend.cuda.tiles import Tiling
from fastasc.backend.values import Array, Floats, Layer, Network
from fastasc.errors import InputError

ALIGNMENT = 32
"""Widths are padded with zeros to a multiple of this, so that no copy straddles an edge."""
_THREADS = 256


def padded(width: int) -> int:
    return blocks_for(width, ALIGNMENT) * ALIGNMENT


def check_indexable(rows: int, width: int) -> None:
    if rows * width >= 2**30:
        raise InputError(
            f"A matrix of {rows:,} × {width:,} values is too large for the GPU's kernels: "
            "choose a smaller batch or narrower layers."
        )


def narrow(tiling: Tiling, source: Array, target: Array) -> Launch:
    """Round and pad a float32 matrix into an operand."""
    return Kernel.of("narrow", _THREADS, Operand=tiling.operand).bind(
        blocks_for(target.size, _THREADS),
        source=source,
        rows=len(source),
        columns=source.shape[1],
        target=target,
        width=target.shape[1],
    )


def upload(runtime: Runtime, layer: Layer) -> Array:
    """The weights padded, and the bias as a last row."""
    values = np.zeros((padded(layer.inputs) + 1, padded(layer.outputs)), np.float32)
    check_indexable(*values.shape)
    values[: layer.inputs, : layer.outputs] = layer.weights
    values[-1, : layer.outputs] = layer.bias
    return on_device(runtime, values)


@dataclass(frozen=True, eq=False)
class DeviceLayer:
    index: int
    inputs: int
    units: int
    parameters: Array
    """In float32, as ``upload`` lays them out."""
    weights: Array
    """The weights as operands: in fp32, a view of ``parameters``."""

    @property
    def depth(self) -> int:
        return padded(self.inputs)

    @property
    def width(self) -> int:
        return padded(self.units)

    def unpadded(self, values: Floats) -> Layer:
        """The inverse of ``upload``, for this layer's parameters or velocity."""
        return Layer(values[: self.inputs, : self.units].copy(), values[-1, : self.units].copy())

    def product(self, inputs: Array, rows: int) -> dict[str, Any]:
        """The arguments of ``affine.cuh``."""
        return {
            "inputs": inputs,
            "weights": self.weights,
            "bias": self.parameters[-1],
            "rows": rows,
            "depth": self.depth,
            "pitch": self.depth,
            "width": self.width,
        }


class DeviceNetwork:
    def __init__(self, runtime: Runtime, tiling: Tiling, network: Network) -> None:
        self._runtime, self._tiling, self._network = runtime, tiling, network
        self.layers = [self._upload(index, layer) for index, layer in enumerate(network.layers)]
        self.mean = self.over_window(network.mean)
        self.scale = self.over_window(network.scale)

    @property
    def widest(self) -> int:
        return max(max(layer.depth, layer.width) for layer in self.layers)

    def over_window(self, by_band: Floats) -> Array:
        """Values for each band, repeated for each frame of a window."""
        values = np.tile(by_band, self._network.context)
        return on_device(self._runtime, np.pad(values, (0, padded(len(values)) - len(values))))

    def _upload(self, index: int, layer: Layer) -> DeviceLayer:
        parameters = operands = upload(self._runtime, layer)
        if self._tiling.bf16:
            operands = self._runtime.empty(parameters.shape, self._tiling.dtype)
            self._runtime.launch(narrow(self._tiling, parameters, operands))
        return DeviceLayer(index, layer.inputs, layer.outputs, parameters, operands[:-1])
