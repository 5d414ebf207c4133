"""Inference on the CPU: frames go through the network in batches small enough for the caches."""

import numpy as np

from fastasc.backend.cpu.machine import Machine
from fastasc.backend.cpu.panels import PanelLayer
from fastasc.backend.cpu.passes import Passes
from fastasc.backend.values import Clips, Floats, Network, Scores

_ROWS_PER_THREAD = 240


class _Batch(Passes):
    """The memory and the passes that do not depend on the frames."""

    def __init__(self, machine: Machine, layers: list[PanelLayer], rows: int) -> None:
        super().__init__(machine, layers, rows)
        self.winners = np.empty(rows, np.int32)
        softmax = machine.kernels.Softmax(self.values[-1], self.winners, classes=layers[-1].outputs)
        self.to_probabilities = [*self.forward(), softmax]


class CpuClassifier:
    def __init__(self, machine: Machine, network: Network) -> None:
        self._machine, self._network = machine, network
        width = machine.kernels.PANEL_WIDTH
        self._layers = [PanelLayer.for_inference(layer, width) for layer in network.layers]
        # Making a batch takes longer than scoring a few frames, so the last is kept, by its rows.
        self._idle: dict[int, _Batch] = {}

    def score(self, frames: Clips) -> Scores:
        self._network.check_frames(frames)
        machine, kernels, classes = self._machine, self._machine.kernels, self._layers[-1].outputs
        rows = self._batch_size(frames)
        batch = self._idle.pop(rows, None) or _Batch(machine, self._layers, rows)
        sums = np.zeros((2, len(frames), classes))
        gather = batch.gather(frames, self._network)
        pool = kernels.Pool(batch.values[-1], batch.winners, batch.clips, sums[0], sums[1])
        program = kernels.Program([gather, *batch.to_probabilities, pool])
        machine.team.advance(program, -(-frames.total // rows))
        self._idle = {rows: batch}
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
