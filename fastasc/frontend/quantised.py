"""Keeps an 8-bit graph exact on x86 processors that lack VNNI.

There onnxruntime adds pairs of unsigned × signed bytes in 16 bits, which overflow and spoil the
embedding with no error. Unsigned weights take a slower path that gives the true sums.
"""

from copy import deepcopy
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_WEIGHTS_AND_ZERO_POINTS = {
    "DequantizeLinear": (0, 2),
    "ConvInteger": (1, 3),
    "MatMulInteger": (1, 3),
    "QGemm": (3, 5),
    "QLinearConv": (3, 5),
    "QLinearMatMul": (3, 5),
}
"""Their places among each operator's inputs. The input's own zero point is the third."""
_PROBE = """
<ir_version: 8, opset_import: ["" : 17]>
probe (uint8[4, 64] inputs, int8[64, 16] weights) => (int32[4, 16] sums) {
    sums = MatMulInteger (inputs, weights)
}
"""


def overflows(onnxruntime: Any) -> bool:
    """Whether products with signed weights come out wrong on this processor."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    probe = onnx.parser.parse_model(_PROBE).SerializeToString()
    session = onnxruntime.InferenceSession(probe, options, ["CPUExecutionProvider"])
    largest = {
        "inputs": np.full((4, 64), 255, np.uint8),
        "weights": np.full((64, 16), 127, np.int8),
    }
    return bool((session.run(None, largest)[0] != 64 * 255 * 127).any())


def with_unsigned_weights(model: onnx.ModelProto) -> onnx.ModelProto:
    """The same function, with 128 added to its signed 8-bit weights and to their zero points."""
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    signed = {name for name, tensor in stored.items() if tensor.data_type == TensorProto.INT8}
    if not signed:
        return model
    offset = numpy_helper.from_array(np.array(128, np.int32), "unsigned/offset")
    nodes, constants = [], [offset]

    def unsigned(name: str, new: str) -> str:
        """onnxruntime folds these steps into the weights."""
        nodes.append(helper.make_node("Cast", [name], [f"{new}/wide"], to=TensorProto.INT32))
        nodes.append(helper.make_node("Add", [f"{new}/wide", offset.name], [f"{new}/raised"]))
        nodes.append(helper.make_node("Cast", [f"{new}/raised"], [new], to=TensorProto.UINT8))
        return new

    changed = deepcopy(model)
    for number, node in enumerate(changed.graph.node):
        inputs = [*node.input, *[""] * 5]
        if node.op_type == "QuantizeLinear" and inputs[0] in stored and inputs[2] in signed:
            signed.add(node.output[0])  # weights that are stored as floats
        places = _WEIGHTS_AND_ZERO_POINTS.get(node.op_type)
        if places and inputs[places[0]] in signed and not (places[0] and inputs[2] in signed):
            if not inputs[places[1]]:
                scale = None if places[0] else stored.get(inputs[1])
                zeros = np.zeros(scale.dims if scale else (), np.int8)
                inputs[places[1]] = f"unsigned/{number}"
                constants.append(numpy_helper.from_array(zeros, inputs[places[1]]))
            for place in places:
                inputs[place] = unsigned(inputs[place], f"unsigned/{number}/{place}")
            node.input[:] = inputs[: max(len(node.input), places[1] + 1)]
        nodes.append(node)
    del changed.graph.node[:]
    changed.graph.node.extend(nodes)
    changed.graph.initializer.extend(constants)
    return changed
