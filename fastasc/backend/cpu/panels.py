"""Matrices as the kernels store them: panels × rows × panel width, padded with zeros."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from fastasc.backend.values import Floats, Indices, Layer

_CACHE_LINE = 64


def zero_panels(rows: int, columns: int, width: int) -> Floats:
    """A matrix of zeros that starts on a cache line, so that no vector straddles two."""
    shape = (-(-columns // width), rows, width)
    memory = np.zeros(math.prod(shape) + _CACHE_LINE // 4, np.float32)
    skip = -memory.__array_interface__["data"][0] % _CACHE_LINE // 4
    return memory[skip : skip + math.prod(shape)].reshape(shape)


def to_panels(matrix: Floats, rows: int, width: int) -> Floats:
    panels = zero_panels(rows, matrix.shape[1], width)
    for index, panel in enumerate(panels):
        columns = matrix[:, index * width : (index + 1) * width]
        panel[: len(matrix), : columns.shape[1]] = columns
    return panels


def from_panels(panels: Floats, rows: int, columns: int) -> Floats:
    return np.hstack(list(panels[:, :rows]))[:, :columns]


@dataclass(frozen=True, eq=False)
class PanelLayer:
    """Weights of outputs × inputs. Their rows are padded too, for the forward pass to transpose.

    With ``depths`` they are inputs × outputs, which only the forward pass can read.
    """

    weights: Floats
    bias: Floats
    inputs: int
    outputs: int
    depths: Indices | None = None
    """For each panel, the rows after which it is zero. They halve a triangular matrix's work."""

    @classmethod
    def pack(cls, layer: Layer, width: int) -> Self:
        weights = to_panels(layer.weights.T, -(-layer.outputs // width) * width, width)
        return cls(weights, to_panels(layer.bias[None], 1, width), layer.inputs, layer.outputs)

    @classmethod
    def for_inference(cls, layer: Layer, width: int) -> Self:
        weights = to_panels(layer.weights, layer.inputs, width)
        bias = to_panels(layer.bias[None], 1, width)
        last_first = weights.reshape(len(weights), -1)[:, ::-1] != 0
        depths = layer.inputs - last_first.argmax(axis=1) // width
        return cls(weights, bias, layer.inputs, layer.outputs, depths)

    def unpack(self) -> Layer:
        weights = from_panels(self.weights, self.outputs, self.inputs).T.copy()
        return Layer(weights, from_panels(self.bias, 1, self.outputs)[0])

    def zeros_like(self) -> Self:
        _, rows, width = self.weights.shape
        weights, bias = zero_panels(rows, self.inputs, width), zero_panels(1, self.outputs, width)
        return type(self)(weights, bias, self.inputs, self.outputs)
