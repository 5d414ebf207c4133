"""The trainer's passes one at a time, on the caller's matrices."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING

import numpy as np

from fastasc.backend.cpu.machine import Machine
from fastasc.backend.cpu.panels import PanelLayer, zero_panels
from fastasc.backend.cpu.passes import Passes, pack_layers, pack_velocity
from fastasc.backend.training import Objective
from fastasc.backend.values import Array, Floats, Layer

if TYPE_CHECKING:
    from fastasc.backend.cpu.compiled import Pass

_KINDS_OF_BATCH = 3
"""Whose memory is kept: a loop's full batch, its short last one, and its validation set."""


class _Batch(Passes):
    """Passes that are made once for a kind of batch."""

    forwards = cached_property(Passes.forward)
    backwards = cached_property(Passes.backward)
    last_backward = cached_property(Passes.to_inputs)


class CpuPerceptron:
    def __init__(
        self, machine: Machine, layers: Sequence[Layer], velocity: Sequence[Layer], seed: int
    ) -> None:
        self._machine, self._seed = machine, seed
        self._layers = pack_layers(machine, layers)
        self._velocity = pack_velocity(machine, self._layers, velocity)
        batch = partial(_Batch, machine, self._layers, bf16=machine.bf16)
        self._batch_of = lru_cache(_KINDS_OF_BATCH)(batch)

    def forward(self, inputs: Floats, dropout: tuple[float, ...], step: int) -> Floats:
        kernels, rows = self._machine.kernels, len(inputs)
        self._batch = batch = self._batch_of(rows, dropout, self._seed)
        self._shape, self._input_dropout, self._step = inputs.shape, dropout[0], step
        logits = np.empty((rows, self._layers[-1].outputs), np.float32)
        pack = kernels.Pack(inputs, batch.values[0], dropout=dropout[0], seed=self._seed)
        self._run(pack, *batch.forwards, kernels.Unpack(logits, batch.values[-1]))
        return logits

    def backward(self, gradient: Floats) -> None:
        batch = self._batch
        self._run(self._machine.kernels.Pack(gradient, batch.deltas[-1]), *batch.backwards)

    def input_gradient(self) -> Floats:
        (backward, panels), out = self._batch.last_backward, np.empty(self._shape, np.float32)
        kernels, dropout = self._machine.kernels, self._input_dropout
        self._run(backward, kernels.Unpack(out, panels, dropout=dropout, seed=self._seed))
        return out

    def gradients(self) -> tuple[Layer, ...]:
        spare, moves = ([layer.zeros_like() for layer in self._layers] for _ in range(2))
        self._move(spare, moves, [-1.0] * len(spare), 0.0, 0.0)
        return tuple(move.unpack() for move in moves)

    def descend(self, rates: Sequence[float], momentum: float, weight_decay: float) -> None:
        self._move(self._layers, self._velocity, rates, momentum, weight_decay)

    def layers(self) -> tuple[Layer, ...]:
        return tuple(layer.unpack() for layer in self._layers)

    def velocity(self) -> tuple[Layer, ...]:
        return tuple(layer.unpack() for layer in self._velocity)

    def _move(
        self,
        layers: Sequence[PanelLayer],
        velocity: Sequence[PanelLayer],
        rates: Sequence[float],
        momentum: float,
        weight_decay: float,
    ) -> None:
        updates = self._batch.updates(
            layers, velocity, momentum=momentum, weight_decay=weight_decay
        )
        for update, rate in zip(updates, rates, strict=True):
            update.rate = rate
        self._run(*updates)

    def _run(self, *passes: Pass) -> None:
        self._machine.team.advance(self._machine.kernels.Program(passes, self._step), 1)


def cross_entropy(machine: Machine, logits: Floats, objective: Objective) -> tuple[Array, Floats]:
    kernels, (rows, classes) = machine.kernels, logits.shape
    panels = zero_panels(rows, classes, kernels.PANEL_WIDTH)
    losses, gradient = np.zeros(rows), np.empty_like(logits)
    own_partners = np.arange(rows, dtype=np.int32).repeat(2).reshape(rows, 2)
    loss = kernels.loss_pass(panels, own_partners, losses, objective)
    passes = kernels.Pack(logits, panels), loss, kernels.Unpack(gradient, panels)
    machine.team.advance(kernels.Program(passes), 1)
    return losses, gradient
