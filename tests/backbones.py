"""Tiny backbones that the tests write for themselves, and what they compute in NumPy."""

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")

RATE, WINDOW, BLOCK = 16000, 4000, 100
HERTZ = np.array([200, 450, 800, 1500, 2200, 3000])
_PHASES = 2 * np.pi * np.outer(np.arange(BLOCK), HERTZ) / RATE
BASIS = np.hstack([np.cos(_PHASES), np.sin(_PHASES)]).astype(np.float32) / 10
WIDTH = BASIS.shape[1]
SETTINGS = {"backbone.sample_rate": RATE}


def embedding_of(samples, window=WINDOW):
    """The mean size of each block's product with some waves."""
    padded = np.pad(samples.astype(np.float64), (0, window - len(samples)))
    return abs(padded.reshape(-1, BLOCK) @ BASIS).mean(axis=0)


def write_backbone(
    path,
    waveform="float[batch, 4000]",
    outputs=f"float[batch, {WIDTH}] embedding",
    *,
    opset=17,
    scale=1,
    basis=BASIS,
    metadata=None,
    **saving,
):
    """``by_block`` is batch × blocks × values, ``by_value`` its transpose."""
    rank = waveform.count(",") + 1
    mean = (
        "<axes = [1], keepdims = 0> (by_block)" if opset < 18 else "<keepdims = 0> (by_block, one)"
    )
    model = onnx.parser.parse_model(
        f"""<ir_version: 9, opset_import: ["" : {opset}]>
        tiny ({waveform} audio) => ({outputs}) {{
            floats = Cast <to = 1> (audio)
            blocks = Reshape (floats, shape)
            products = MatMul (blocks, basis)
            by_block = Abs (products)
            by_value = Transpose <perm = [0, 2, 1]> (by_block)
            embedding = ReduceMean {mean}
            scores = Softmax (embedding)
            logs = Log (embedding)
        }}"""
    )
    constants = {
        "basis": np.float32(scale * basis),
        "shape": [int(rank == 1), -1, BLOCK],
        "one": [1],
    }
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.array(value), name) for name, value in constants.items()
    )
    onnx.helper.set_model_props(model, metadata or {})
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path, **saving)
    return path
