"""The passes from frames to logits, which training and inference share."""

from collections.abc import Sequence

import numpy as np

from fastasc.backend.cpu.machine import Machine
from fastasc.backend.cpu.panels import PanelLayer, zero_panels
from fastasc.backend.values import Clips, Network, Training


class ForwardPasses:
    """``values[i]`` holds the inputs of layer ``i`` for a batch, and ``values[-1]`` its logits.

    Without ``training``, step ``s`` shows the frames from ``s * rows`` on, in order. ``layers`` may
    stop short of the network's last.
    """

    def __init__(
        self,
        machine: Machine,
        network: Network,
        layers: Sequence[PanelLayer],
        frames: Clips,
        rows: int,
        training: Training | None = None,
    ) -> None:
        kernels = machine.kernels
        widths = [layers[0].inputs, *(layer.outputs for layer in layers)]
        rates = [*(training.dropout if training else [0.0] * len(layers)), 0.0]
        self.values = values = [zero_panels(rows, width, kernels.PANEL_WIDTH) for width in widths]
        self.clips = np.empty((rows, 2), np.int32)
        self.passes = [kernels.Gather(frames, network, rows, values[0], self.clips, training)]
        self.passes += [
            kernels.Forward(
                layer,
                values[index],
                values[index + 1],
                index=index,
                hidden=index < len(network.layers) - 1,
                dropout=rates[index + 1],
                seed=training.seed if training else 0,
            )
            for index, layer in enumerate(layers)
        ]
