"""What the peers start from. They get their frames stacked and normalised before the clock runs."""

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.values import Clips, Floats, Network, Training


def stacked(network: Network, frames: Clips) -> Floats:
    normalised = (frames.values - network.mean) * network.scale
    window = np.arange(network.context) - network.context // 2
    rows = [
        start + np.clip(np.arange(length)[:, None] + window, 0, length - 1)
        for start, length in zip(frames.starts, frames.lengths, strict=True)
    ]
    return normalised[np.concatenate(rows)].reshape(frames.total, -1)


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
