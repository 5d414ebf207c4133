"""Inference on the CPU: frames go through the network in batches small enough for the caches."""

import numpy as np

from fastasc.backend.cpu.machine import Machine
from fastasc.backend.cpu.panels import PanelLayer
from fastasc.backend.cpu.passes import Passes
from fastasc.backend.values import Clips, Floats, Network, Scores

_ROWS_PER_THREAD = 240


class CpuClassifier:
    def __init__(self, machine: Machine, network: Network) -> None:
        self._machine, self._network = machine, network
        width = machine.kernels.PANEL_WIDTH
        self._layers = [PanelLayer.for_inference(layer, width) for layer in network.layers]

    def score(self, frames: Clips) -> Scores:
        self._network.check_frames(frames)
        machine, kernels, classes = self._machine, self._machine.kernels, self._layers[-1].outputs
        rows = self._batch_size(frames)
        passes = Passes(machine, self._layers, rows)
        logits, winners = passes.values[-1], np.empty(rows, np.int32)
        sums = np.zeros((2, len(frames), classes))
        softmax = kernels.Softmax(logits, winners, classes=classes)
        pool = kernels.Pool(logits, winners, passes.clips, *sums)
        program = kernels.Program(
            [passes.gather(frames, self._network), *passes.forward(), softmax, pool]
        )
        machine.team.advance(program, -(-frames.total // rows))
        return Scores(*(sums / frames.lengths[:, None]).astype(np.float32))

    def activations(self, frames: Clips, layer: int) -> Floats:
        self._network.check_frames(frames)
        self._network.check_layer(layer)
        machine, kernels, rows = self._machine, self._machine.kernels, self._batch_size(frames)
        passes = Passes(machine, self._layers, rows)
        out = np.empty((frames.total, self._layers[layer].outputs), np.float32)
        gather = passes.gather(frames, self._network)
        unpack = kernels.Unpack(out, passes.values[layer + 1])
        program = kernels.Program([gather, *passes.forward(layer + 1), unpack])
        machine.team.advance(program, -(-frames.total // rows))
        return out

    def _batch_size(self, frames: Clips) -> int:
        """Batches are of equal size, so that the last is not mostly padding."""
        return -(-frames.total // -(-frames.total // (_ROWS_PER_THREAD * self._machine.threads)))
