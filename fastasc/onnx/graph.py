"""Writes an ONNX graph from NumPy-like expressions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

OPSET = 17
_END = np.iinfo(np.int64).max

type Operand = Tensor | ArrayLike


class Graph:
    def __init__(self, opset: int = OPSET) -> None:
        self.opset = opset
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._numbers = count()

    def tensor(self, name: str, dtype: DTypeLike) -> Tensor:
        return Tensor(self, f"{name}{next(self._numbers)}", np.dtype(dtype))

    def constant(self, values: ArrayLike, dtype: DTypeLike) -> Tensor:
        tensor = self.tensor("constant", dtype)
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), tensor.name))
        return tensor

    def scan(self, function: Callable[[Tensor], Tensor], blocks: Tensor) -> Tensor:
        """``stack([function(block) for block in blocks])``, as a loop within the graph."""
        outer, self.nodes = self.nodes, []
        block = self.tensor("block", blocks.dtype)
        result = function(block)
        body = helper.make_graph(self.nodes, block.name, [block.declared()], [result.declared()])
        self.nodes = outer
        return blocks.op("Scan", dtype=result.dtype, body=body, num_scan_inputs=1)


def _operator(kind: str, dtype: DTypeLike | None = None) -> Callable[[Tensor, Operand], Tensor]:
    return lambda left, right: left.op(kind, right, dtype=dtype)


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in a graph. Each operation on it adds a node.

    It is enough like an array that ``Gate.is_sound`` and ``tempered`` write their own nodes.
    """

    graph: Graph
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...] = ()
    """Known only straight after ``reshape``."""

    def named(self, name: str) -> Tensor:
        self.graph.nodes.append(helper.make_node("Identity", [self.name], [name]))
        return replace(self, name=name)

    def declared(self, *shape: int | str) -> onnx.ValueInfoProto:
        kind = helper.np_dtype_to_tensor_dtype(self.dtype)
        return helper.make_tensor_value_info(self.name, kind, shape or None)

    def op(
        self, kind: str, *others: Operand, dtype: DTypeLike | None = None, **attributes: Any
    ) -> Tensor:
        """Any ONNX operator, with this as its first input. Constants take this one's type."""
        inputs = [self.name, *(self.like(other).name for other in others)]
        result = self.graph.tensor(kind, dtype or self.dtype)
        self.graph.nodes.append(helper.make_node(kind, inputs, [result.name], **attributes))
        return result

    def like(self, values: Operand, dtype: DTypeLike | None = None) -> Tensor:
        if isinstance(values, Tensor):
            return values
        return self.graph.constant(values, dtype or self.dtype)

    __add__ = _operator("Add")
    __sub__ = _operator("Sub")
    __mul__ = _operator("Mul")
    __truediv__ = __floordiv__ = _operator("Div")  # it rounds integers toward zero
    __pow__ = _operator("Pow")
    __matmul__ = _operator("MatMul")
    __lt__ = _operator("Less", bool)
    __gt__ = _operator("Greater", bool)
    __or__ = _operator("Or")

    def __array_ufunc__(self, function: np.ufunc, _: str, *operands: Operand) -> Tensor:
        """A few of NumPy's functions, with this as their first operand."""
        kinds = {"log": "Log", "exp": "Exp", "tanh": "Tanh", "vecmat": "MatMul"}
        return self.op(kinds[function.__name__], *operands[1:])

    def __abs__(self) -> Tensor:
        return self.op("Abs")

    def mean(self, axis: int, keepdims: bool = False) -> Tensor:
        return self._reduced("ReduceMean", axis, keepdims)

    def max(self, axis: int, keepdims: bool = False) -> Tensor:
        return self._reduced("ReduceMax", axis, keepdims)

    def min(self, axis: int) -> Tensor:
        return self._reduced("ReduceMin", axis)

    def sum(self, axis: int, keepdims: bool = False) -> Tensor:
        return self.op("ReduceSum", self._integers([axis]), keepdims=keepdims)

    def __getitem__(self, key: slice | tuple[slice, ...]) -> Tensor:
        """Slices without a step. A bound may be a tensor of one number."""
        result = self
        for axis, part in enumerate(key if isinstance(key, tuple) else [key]):
            if part != slice(None):
                bounds = (part.start or 0, _END if part.stop is None else part.stop, axis)
                result = result.op("Slice", *(self._integers([bound]) for bound in bounds))
        return result

    def take(self, indices: Operand, axis: int = 0) -> Tensor:
        return self.op("Gather", self.like(indices, np.int64), axis=axis)

    def reshape(self, *shape: int) -> Tensor:
        """A length of 0 stays as it was."""
        return replace(self.op("Reshape", self._integers([*shape])), shape=shape)

    def astype(self, dtype: DTypeLike) -> Tensor:
        return self.op("Cast", dtype=dtype, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def pad(self, before: int | Tensor, after: int | Tensor) -> Tensor:
        """A vector, with zeros."""
        return self.op("Pad", self._integers([before, after]))

    @property
    def length(self) -> Tensor:
        return self.op("Shape", dtype=np.int64).take(0)

    def arange(self) -> Tensor:
        """The whole numbers below this one."""
        return self.like(0).op("Range", self, 1)

    def within(self, length: Tensor) -> Tensor:
        """As indices, with those beyond an end moved to it."""
        return self.op("Clip", 0, length - 1)

    def _reduced(self, kind: str, axis: int, keepdims: bool = False) -> Tensor:
        if self.graph.opset < 18:
            return self.op(kind, axes=[axis], keepdims=keepdims)
        return self.op(kind, self._integers([axis]), keepdims=keepdims)

    def _integers(self, numbers: list[int | Tensor]) -> Tensor:
        if not any(isinstance(number, Tensor) for number in numbers):
            return self.graph.constant(np.array(numbers), np.int64)
        return concatenate([self.like(number, np.int64).reshape(1) for number in numbers])


def concatenate(parts: list[Tensor], axis: int = 0) -> Tensor:
    return parts[0].op("Concat", *parts[1:], axis=axis)


def in_blocks(
    function: Callable[[Tensor], Tensor], positions: Tensor, most: int, width: int
) -> Tensor:
    """A row of ``width`` for each position. ``function`` is given a column of at most ``most``.

    So what it makes on the way stays in the cache, and does not grow with the clip.
    """
    total = positions.length
    blocks = (total - 1) // most + 1
    size = (total - 1) // blocks + 1
    places = (blocks.arange() * size).reshape(-1, 1, 1) + size.arange().reshape(-1, 1)
    results = positions.graph.scan(function, positions.take(places.within(total)))
    return results.reshape(-1, width)[:total].reshape(-1, width)
