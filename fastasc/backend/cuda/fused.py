"""A whole network as one launch of ``infer.cu``, where the GPU and the layers' widths allow it."""

from collections.abc import Sequence

import numpy as np

from fastasc.backend.cuda.kernel import Kernel, Launch, blocks_for
from fastasc.backend.cuda.network import narrow
from fastasc.backend.cuda.runtime import Runtime, on_device
from fastasc.backend.cuda.tiles import Tiling
from fastasc.backend.values import Array, Floats, Layer, Network

# As in infer.cu. A chunk is 8 steps of depth, and a panel is the columns of one product.
_ROWS, _GROUPS, _CHUNK, _HIDDEN_PANEL, _HEAD_PANEL = 64, 2, 8, 256, 32
_STAGES, _STAGE_VALUES, _WIDEST = 6, 8192, 512
_SHARED_BYTES = 2 * (_STAGES * _STAGE_VALUES + _GROUPS * _ROWS * _WIDEST) + 16 * _STAGES
_MOST_CLASSES, _MOST_HIDDEN = 128, 32


class FusedNetwork:
    """Its frames must be a whole number of chunks wide."""

    @staticmethod
    def fits(tiling: Tiling, network: Network) -> bool:
        *hidden, head = network.layers
        chunks_across = blocks_for(_first_depth(network) // _CHUNK, network.context)
        return (
            tiling.gpu.hopper
            and tiling.bf16
            and 0 < len(hidden) <= _MOST_HIDDEN
            and max(layer.outputs for layer in hidden) <= _WIDEST
            and head.outputs <= _MOST_CLASSES
            and chunks_across * _CHUNK * (_ROWS + network.context - 1) <= _ROWS * _WIDEST
        )

    def __init__(self, runtime: Runtime, tiling: Tiling, network: Network) -> None:
        first, *rest = network.layers
        # The kernel reads a chunk of bands in every frame of the window before the next chunk.
        by_frame = first.weights.reshape(network.context, -1, _CHUNK, first.outputs)
        reordered = by_frame.swapaxes(0, 1).reshape(first.weights.shape).copy()
        stream, biases = _streamed([Layer(reordered, first.bias), *rest], _first_depth(network))
        weights = runtime.empty(stream.shape, tiling.dtype)
        runtime.launch(narrow(tiling, on_device(runtime, stream), weights))

        (classes,), hidden = network.heads, network.layers[:-1]
        self._processors = tiling.gpu.processors
        self._kernel = Kernel.of(
            "infer",
            128 * _GROUPS,
            _SHARED_BYTES,
            TILE_ROWS=_ROWS * _GROUPS,
            STAGES=_STAGES,
            STRIPS=blocks_for(classes, _HEAD_PANEL),
            SIGMOID=network.link == "sigmoid",
        )
        self._arguments = {
            "pitch": network.bands,
            "context": network.context,
            "chunks": _first_depth(network) // _CHUNK,
            "hidden": len(hidden),
            "wide": sum((layer.outputs > _HIDDEN_PANEL) << i for i, layer in enumerate(hidden)),
            "weights": weights,
            "stages": len(stream),
            "biases": on_device(runtime, biases),
            "classes": classes,
        }

    def classify(self, inputs: Array, rows: int, probabilities: Array, winners: Array) -> Launch:
        """From ``normalise.cu``'s frames to rows × classes, and the class that each row prefers."""
        return self._kernel.bind(
            min(blocks_for(rows, _ROWS), self._processors),
            **self._arguments,
            inputs=inputs,
            rows=rows,
            probabilities=probabilities,
            winners=winners,
        )


def _first_depth(network: Network) -> int:
    step = _STAGE_VALUES // _HIDDEN_PANEL
    return blocks_for(network.layers[0].inputs, step) * step


def _streamed(layers: Sequence[Layer], depth: int) -> tuple[Floats, Floats]:
    """The weights as stages × values in the order of their use, and the biases, all padded."""
    weights, biases = [], []
    for layer in layers:
        panel = _HEAD_PANEL if layer is layers[-1] else _HIDDEN_PANEL
        spare = -layer.outputs % panel
        padded = np.pad(layer.weights, ((0, depth - layer.inputs), (0, spare)))
        weights.append(padded.reshape(depth // _CHUNK, _CHUNK, -1, panel).transpose(2, 0, 3, 1))
        biases.append(np.pad(layer.bias, (0, spare)))
        depth = layer.outputs + spare
    return np.concatenate(weights, axis=None).reshape(-1, _STAGE_VALUES), np.concatenate(biases)
