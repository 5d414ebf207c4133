"""A network in the GPU's memory, laid out as the kernels read it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastasc.backend.cuda.kernel import Kernel, Launch, blocks_for
from fastasc.backend.cuda.runtime import Runtime, on_device, zeros
from fastasc.backend.cuda.tiles import Tiling
from fastasc.backend.training import Objective
from fastasc.backend.values import Array, Floats, Layer, Window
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


def narrow(
    tiling: Tiling, source: Array, target: Array, dropout: float = 0.0, seed: int = 0, step: int = 0
) -> Launch:
    """Round and pad a float32 matrix into an operand."""
    return Kernel.of("narrow", _THREADS, Operand=tiling.operand).bind(
        blocks_for(target.size, 4 * _THREADS),
        source=source,
        rows=len(source),
        columns=source.shape[1],
        target=target,
        width=target.shape[1],
        dropout=dropout,
        seed=seed,
        step=step,
    )


def _upload(runtime: Runtime, layer: Layer) -> Array:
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
    """In float32, as ``_upload`` lays them out."""
    weights: Array
    """The weights as operands: in fp32, a view of ``parameters``."""

    @property
    def depth(self) -> int:
        return padded(self.inputs)

    @property
    def width(self) -> int:
        return padded(self.units)

    def unpadded(self, values: Floats) -> Layer:
        """The inverse of ``_upload``, for this layer's parameters or velocity."""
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


def upload_layers(runtime: Runtime, tiling: Tiling, layers: Sequence[Layer]) -> list[DeviceLayer]:
    uploaded = []
    for index, layer in enumerate(layers):
        parameters = operands = _upload(runtime, layer)
        if tiling.bf16:
            operands = runtime.empty(parameters.shape, tiling.dtype)
            runtime.launch(narrow(tiling, parameters, operands))
        uploaded.append(DeviceLayer(index, layer.inputs, layer.outputs, parameters, operands[:-1]))
    return uploaded


def upload_velocity(
    runtime: Runtime, layers: Sequence[DeviceLayer], velocity: Sequence[Layer]
) -> dict[DeviceLayer, Array]:
    """With no velocity, the layers rest."""
    arrays = [_upload(runtime, layer) for layer in velocity] or [
        zeros(runtime, layer.parameters.shape, np.float32) for layer in layers
    ]
    return dict(zip(layers, arrays, strict=True))


def download(runtime: Runtime, arrays: Mapping[DeviceLayer, Array]) -> tuple[Layer, ...]:
    with runtime.active():
        return tuple(layer.unpadded(runtime.read(array)) for layer, array in arrays.items())


def upload_objective(runtime: Runtime, objective: Objective) -> dict[str, Any]:
    """The fields of ``objective.cuh``."""
    return {
        "heads": len(objective.heads),
        "head_offsets": on_device(runtime, np.cumsum([0, *objective.heads], dtype=np.int32)),
        "head_weights": on_device(runtime, np.array(objective.weights, np.float32)),
        "targets": on_device(runtime, objective.targets),
    }


def objective_settings(objective: Objective) -> dict[str, int | str]:
    """What ``objective.cuh`` leaves open."""
    return {"Target": "float" if objective.soft else "int", "SIGMOID": objective.link == "sigmoid"}


def over_window(runtime: Runtime, window: Window, by_band: Floats) -> Array:
    """Values for each band, repeated for each frame of a window."""
    values = np.tile(by_band, window.context)
    return on_device(runtime, np.pad(values, (0, padded(len(values)) - len(values))))


def widest(layers: Sequence[DeviceLayer]) -> int:
    return max(max(layer.depth, layer.width) for layer in layers)
