"""Training on the CPU: a step is a fixed list of passes, which the kernels repeat."""

from dataclasses import replace

import numpy as np

from fastasc.backend.cpu.forward import ForwardPasses
from fastasc.backend.cpu.machine import Machine
from fastasc.backend.cpu.panels import PanelLayer, zero_panels
from fastasc.backend.values import Layer, Network, Training


class CpuTrainer:
    def __init__(self, machine: Machine, training: Training) -> None:
        kernels, network, width = machine.kernels, training.network, machine.kernels.PANEL_WIDTH
        rows = min(training.batch_size, training.frames.total)
        self._team, self._network = machine.team, network
        self._layers = layers = [PanelLayer.pack(layer, width) for layer in network.layers]
        self._losses = np.zeros(rows)

        forward = ForwardPasses(machine, network, layers, training.frames, rows, training)
        *inputs, logits = forward.values
        loss = kernels.Loss(
            logits,
            forward.clips,
            self._losses,
            training,
            heads=np.array(network.heads, np.int32),
            head_weights=np.array(training.head_weights, np.float32),
        )
        # The gradient at each layer's outputs. The last takes the place of the logits.
        deltas = [*(zero_panels(rows, layer.outputs, width) for layer in layers[:-1]), logits]
        learning = range(training.frozen, len(layers))
        backward = [
            kernels.Backward(
                layers[i],
                inputs[i],
                deltas[i],
                deltas[i - 1],
                hidden=deltas[i] is not logits,
                dropout=training.dropout[i],
            )
            for i in reversed(learning[1:])
        ]
        self._velocity = [PanelLayer.pack(layer, width) for layer in training.velocity] or [
            layers[i].zeros_like() for i in learning
        ]
        self._updates = [
            kernels.Update(
                layers[i],
                velocity,
                inputs[i],
                deltas[i],
                hidden=deltas[i] is not logits,
                momentum=training.momentum,
                weight_decay=training.weight_decay,
                overlaps=i > training.frozen,
            )
            for i, velocity in zip(learning, self._velocity, strict=True)
        ]
        self._rate_shares = [training.rate_share(i) for i in learning]
        passes = [*forward.passes, loss, *backward, *self._updates]
        self._program = kernels.Program(passes, training.first_step)

    def run(self, steps: int, rate: float) -> None:
        for update, share in zip(self._updates, self._rate_shares, strict=True):
            update.rate = rate * share
        self._team.advance(self._program, steps)

    def take_loss(self) -> float:
        loss = float(self._losses.sum())
        self._losses[:] = 0
        return loss

    def network(self) -> Network:
        return replace(self._network, layers=tuple(layer.unpack() for layer in self._layers))

    def velocity(self) -> tuple[Layer, ...]:
        return tuple(layer.unpack() for layer in self._velocity)
