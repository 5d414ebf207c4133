"""Training on the CPU: a step is a fixed list of passes, which the kernels repeat."""

from dataclasses import replace

import numpy as np

from fastasc.backend.cpu.machine import Machine
from fastasc.backend.cpu.passes import Passes, pack_layers, pack_velocity
from fastasc.backend.training import Training
from fastasc.backend.values import Layer, Network


class CpuTrainer:
    runs_ahead = False

    def __init__(self, machine: Machine, training: Training) -> None:
        kernels, network, frozen = machine.kernels, training.network, training.frozen
        rows = min(training.batch_size, training.frames.total)
        self._team, self._network = machine.team, network
        self._layers = pack_layers(machine, network.layers)
        self._velocity = pack_velocity(machine, self._layers[frozen:], training.velocity)
        self._losses = np.zeros(rows)

        passes = Passes(
            machine, self._layers, rows, training.dropout, training.seed, bf16=machine.bf16
        )
        gather = passes.gather(training.frames, network, training)
        loss = kernels.loss_pass(
            passes.values[-1],
            passes.clips,
            self._losses,
            training.objective,
            mixup=training.mixup,
            seed=training.seed,
        )
        self._updates = passes.updates(
            self._layers[frozen:],
            self._velocity,
            momentum=training.momentum,
            weight_decay=training.weight_decay,
        )
        self._rate_shares = [training.rate_share(i) for i in range(frozen, len(self._layers))]
        step = [gather, *passes.forward(), loss, *passes.backward(frozen), *self._updates]
        self._program = kernels.Program(step, training.first_step)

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
