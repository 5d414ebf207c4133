"""Inference on the CPU: frames go through the network in batches small enough for the caches."""

import numpy as np

from fastasc.backend.cpu.forward import ForwardPasses
from fastasc.backend.cpu.machine import Machine
from fastasc.backend.cpu.panels import PanelLayer
from fastasc.backend.values import Clips, Network, Scores

_ROWS_PER_THREAD = 240


class CpuClassifier:
    def __init__(self, machine: Machine, network: Network) -> None:
        self._machine, self._network = machine, network
        width = machine.kernels.PANEL_WIDTH
        self._layers = [PanelLayer.pack(layer, width) for layer in network.layers]

    def score(self, frames: Clips) -> Scores:
        self._network.check_frames(frames)
        machine, kernels, classes = self._machine, self._machine.kernels, self._layers[-1].outputs
        # Batches of equal size, so that the last is not mostly padding.
        rows = -(-frames.total // -(-frames.total // (_ROWS_PER_THREAD * machine.threads)))
        forward = ForwardPasses(machine, self._network, self._layers, frames, rows)
        logits, winners = forward.values[-1], np.empty(rows, np.int32)
        sums = np.zeros((2, len(frames), classes))
        softmax = kernels.Softmax(logits, winners, classes=classes)
        pool = kernels.Pool(logits, winners, forward.clips, *sums)
        program = kernels.Program([*forward.passes, softmax, pool])
        machine.team.advance(program, -(-frames.total // rows))
        return Scores(*(sums / frames.lengths[:, None]).astype(np.float32))
