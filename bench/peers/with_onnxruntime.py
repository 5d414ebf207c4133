"""onnxruntime on a CPU, with one graph from a clip's frames to its probabilities."""

from collections.abc import Callable

import numpy as np
import onnx
import onnxruntime

from fastasc.backend.values import Clips, Network
from fastasc.benchmark.timing import Work


def inference(network: Network, frames: Clips, each: Callable, threads: int) -> Work:
    """For clips of one length."""
    length, depth = len(frames[0]), len(network.layers)
    windows = np.arange(length)[:, None] + np.arange(network.context) - network.context // 2
    constants = {"mean": network.mean, "scale": network.scale, "rows": windows.clip(0, length - 1)}
    layers = ""
    for n, layer in enumerate(network.layers):
        constants |= {f"w{n}": layer.weights, f"b{n}": layer.bias}
        activation = "Relu" if n + 1 < depth else "Softmax"
        layers += f"z{n} = Gemm(x{n}, w{n}, b{n}) x{n + 1} = {activation}(z{n}) "
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17]>
        score (float[{length}, {network.bands}] clip) => (float[1, {network.heads[0]}] scores) {{
            centred = Sub(clip, mean)
            normalised = Mul(centred, scale)
            windows = Gather(normalised, rows)
            x0 = Flatten(windows)
            {layers}
            scores = ReduceMean<axes = [0]>(x{depth})
        }}""")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in constants.items())
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )

    def score(clip: int) -> np.ndarray:
        return session.run(None, {"clip": frames[clip]})[0]

    return Work(lambda: np.concatenate([*each(score, range(len(frames)))]), frames.total)
