"""What the peers start from."""

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.training import Training
from fastasc.backend.values import Floats, Network


def frame_targets(job: Training) -> NDArray[np.int64]:
    return np.repeat(job.targets[:, 0], job.frames.lengths).astype(np.int64)


def aligned_layers(network: Network) -> list[tuple[Floats, Floats]]:
    """Weights and biases, with zeros that make each output a multiple of 16 wide for cuBLAS."""
    layers, extra_inputs = [], 0
    for layer in network.layers:
        extra = -layer.outputs % 16
        weights = np.pad(layer.weights, ((0, extra_inputs), (0, extra)))
        layers.append((weights, np.pad(layer.bias, (0, extra))))
        extra_inputs = extra
    return layers
