"""A backbone's frames in ONNX: its own graph, in a loop over the windows of the waveform."""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
import onnx
from onnx import compose, helper, inliner, version_converter

from fastasc.errors import InputError
from fastasc.frontend.backbone import SILENT_DEVIATION, Backbone
from fastasc.frontend.quantised import with_unsigned_weights
from fastasc.onnx.graph import OPSET, Tensor, concatenate
from fastasc.onnx.logmel import logmel
from fastasc.onnx.rows import rows_of

_PREFIX = "backbone/"


@lru_cache(maxsize=1)
def inner_model(source: Backbone) -> onnx.ModelProto:
    """Its graph with names of its own, in an opset that is no older than that of the export."""
    model = with_unsigned_weights(source.encoder.model)  # it may run on any processor
    if model.functions:
        model = inliner.inline_local_functions(model)
    if any(entry.domain == "" and entry.version < OPSET for entry in model.opset_import):
        try:
            model = version_converter.convert_version(model, OPSET)
        except (RuntimeError, version_converter.ConvertError) as error:
            raise InputError(
                f"{source.backbone} cannot be raised to opset {OPSET}: {error}\n"
                "Export the backbone again in that opset or a later one, and train on that."
            ) from error
    return compose.add_prefix(model, _PREFIX)


def embeddings(waveform: Tensor, source: Backbone) -> Tensor:
    """Frames × dims, as ``Backbone.transform`` gives them."""
    window = source.window

    def embedded(samples: Tensor) -> Tensor:
        """With the samples' variance at its end."""
        values = _embedding(samples.pad(0, samples.length * -1 + window), source)
        centred = samples - samples.mean(axis=0)
        return concatenate([values, (centred * centred).mean(axis=0, keepdims=True)])

    both = _by_window(embedded, waveform, source, window)
    frames, variances = both[:, :-1], both[:, -1:]
    if source.textures:
        textures = _by_window(partial(_texture, source), waveform, source, source.texture_samples)
        frames = concatenate([frames, textures], axis=1)
    heard = (variances > SILENT_DEVIATION**2).op("Where", frames, frames.like(0), dtype=np.float32)
    zero_or_nan = waveform.sum(axis=0) * 0  # an 8-bit graph would hide a NaN
    return (heard + zero_or_nan).reshape(-1, source.dims)


def _by_window(
    function: Callable[[Tensor], Tensor], waveform: Tensor, source: Backbone, window: int
) -> Tensor:
    """For each frame, the vector that ``function`` makes of so many samples around it."""
    size, hop = waveform.length.op("Min", window), source.hop_length
    numbers = (waveform.length // hop + 1).arange()
    starts = (numbers * hop + (source.shift - window // 2)).within(waveform.length - size + 1)
    # Frames at an end share a window, which is computed once.
    is_new = (starts - starts.pad(1, 0)[:-1] > 0) | (numbers < 1)
    distinct = waveform.graph.scan(
        lambda start: function(waveform[start : start + size]), starts.op("Compress", is_new)
    )
    return distinct.take(is_new.astype(np.int64).op("CumSum", 0) - 1)


def _embedding(samples: Tensor, source: Backbone) -> Tensor:
    encoder, inner, graph = source.encoder, inner_model(source).graph, samples.graph
    batch = encoder.fixed_batch or 1
    padded = samples.pad(0, (batch - 1) * source.window).astype(encoder.input_type)
    padded.reshape(*encoder.input_shape(batch, source.window)).named(inner.input[0].name)
    # Within the loop, so that onnxruntime can fuse the weights with their operators.
    graph.nodes += [helper.make_node("Constant", [], [t.name], value=t) for t in inner.initializer]
    graph.nodes += inner.node
    outputs = Tensor(graph, inner.output[0].name, np.dtype(np.float32)).astype(np.float32)
    own = outputs.reshape(batch, *encoder.pooled_shape(source.window)).take(0)
    return own.mean(axis=2).mean(axis=0)


def _texture(source: Backbone, samples: Tensor) -> Tensor:
    log_mel = source.log_mel
    frames = logmel(samples, log_mel.bank)
    sounding: Tensor = log_mel.gate.is_sound(frames)
    kept = sounding | (sounding.astype(np.float32).max(axis=0) < 1)
    return rows_of(source.texture, frames.op("Compress", kept, axis=0)).take(0)
