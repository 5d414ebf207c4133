"""A network's passes over one batch, which training, inference and ``fastasc.ops`` share."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fastasc.backend.cpu.machine import Machine
from fastasc.backend.cpu.panels import PanelLayer, zero_panels
from fastasc.backend.training import Training
from fastasc.backend.values import Clips, Floats, Layer, Window

if TYPE_CHECKING:
    from fastasc.backend.cpu.compiled import Pass, Update


def pack_layers(machine: Machine, layers: Sequence[Layer]) -> list[PanelLayer]:
    return [PanelLayer.pack(layer, machine.kernels.PANEL_WIDTH) for layer in layers]


def pack_velocity(
    machine: Machine, layers: Sequence[PanelLayer], velocity: Sequence[Layer] = ()
) -> list[PanelLayer]:
    return pack_layers(machine, velocity) or [layer.zeros_like() for layer in layers]


class Passes:
    """``values[i]`` holds the inputs of layer ``i``, and ``values[-1]`` the logits."""

    def __init__(
        self,
        machine: Machine,
        layers: Sequence[PanelLayer],
        rows: int,
        dropout: Sequence[float] = (),
        seed: int = 0,
        *,
        bf16: bool = False,
    ) -> None:
        self._kernels, self._layers, self._last = machine.kernels, layers, len(layers) - 1
        self._rows, self._seed, self._bf16 = rows, seed, bf16
        self._dropout = [*(dropout or [0.0] * len(layers)), 0.0]
        self.values = [self._zeros(layers[0].inputs), *(self._zeros(x.outputs) for x in layers)]
        self.clips = np.empty((rows, 2), np.int32)

    @cached_property
    def deltas(self) -> list[Floats]:
        """The gradient at each layer's outputs. The last takes the place of the logits."""
        return [*(self._zeros(layer.outputs) for layer in self._layers[:-1]), self.values[-1]]

    def gather(self, frames: Clips, window: Window, training: Training | None = None) -> Pass:
        """Without ``training``, step ``s`` shows the frames from ``s * rows`` on, in order."""
        return self._kernels.Gather(
            frames, window, self._rows, self.values[0], self.clips, training
        )

    def forward(self, stop: int | None = None) -> list[Pass]:
        return [
            self._kernels.Forward(
                layer,
                self.values[i],
                self.values[i + 1],
                index=i,
                hidden=i < self._last,
                dropout=self._dropout[i + 1],
                seed=self._seed,
                bf16=self._bf16,
            )
            for i, layer in enumerate(self._layers[:stop])
        ]

    def backward(self, frozen: int = 0) -> list[Pass]:
        """From the last deltas to those of the first layer that learns."""
        return [
            self._kernels.Backward(
                self._layers[i],
                self.values[i],
                self.deltas[i],
                self.deltas[i - 1],
                hidden=i < self._last,
                dropout=self._dropout[i],
                bf16=self._bf16,
            )
            for i in range(self._last, frozen, -1)
        ]

    def to_inputs(self) -> tuple[Pass, Floats]:
        """A pass on from there, and where it leaves the gradient at the inputs after dropout."""
        first, out = self._layers[0], self._zeros(self._layers[0].inputs)
        hidden = self._last > 0
        return self._kernels.Backward(
            first, None, self.deltas[0], out, hidden=hidden, dropout=0, bf16=self._bf16
        ), out

    def updates(
        self,
        layers: Sequence[PanelLayer],
        velocity: Sequence[PanelLayer],
        *,
        momentum: float,
        weight_decay: float,
    ) -> list[Update]:
        """They move ``layers`` by the gradients of as many of the network's last layers."""
        frozen = len(self._layers) - len(layers)
        return [
            self._kernels.Update(
                layer,
                velocity[i - frozen],
                self.values[i],
                self.deltas[i],
                hidden=i < self._last,
                momentum=momentum,
                weight_decay=weight_decay,
                overlaps=i > frozen,
                bf16=self._bf16,
            )
            for i, layer in enumerate(layers, frozen)
        ]

    def _zeros(self, columns: int) -> Floats:
        return zero_panels(self._rows, columns, self._kernels.PANEL_WIDTH)
