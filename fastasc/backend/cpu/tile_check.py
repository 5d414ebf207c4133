"""The known-answer check that AMX must pass before it is used."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from fastasc.backend.cpu.panels import PanelLayer, to_panels, zero_panels
from fastasc.backend.values import Floats, Layer

if TYPE_CHECKING:
    from fastasc.backend.cpu.compiled import Kernels

_SIZE = 37
"""More than a square of tiles, and not a multiple of one."""


def tiles_give_known_answers(kernels: Kernels) -> bool:
    """On small integers nothing is rounded, so bf16 must give fp32's answers exactly."""
    return np.array_equal(_products(kernels, bf16=True), _products(kernels, bf16=False))


def _products(kernels: Kernels, *, bf16: bool) -> Floats:
    """The forward pass and the update between them pack factors in all four ways."""
    width = kernels.PANEL_WIDTH
    integers = (np.arange(3 * _SIZE**2) ** 2 % 251 - 125).astype(np.float32)
    weights, *factors = integers.reshape(3, _SIZE, _SIZE)
    inputs, deltas = (to_panels(factor, _SIZE, width) for factor in factors)
    layer, out = (
        PanelLayer.pack(Layer(weights, weights[0]), width),
        zero_panels(_SIZE, _SIZE, width),
    )
    forward = kernels.Forward(
        layer, inputs, out, index=0, hidden=False, dropout=0, seed=0, bf16=bf16
    )
    update = kernels.Update(
        layer,
        layer.zeros_like(),
        inputs,
        deltas,
        hidden=False,
        momentum=0,
        weight_decay=0,
        overlaps=False,
        bf16=bf16,
    )
    update.rate = 1
    kernels.Team(1).advance(kernels.Program([forward, update]), 1)
    return np.concatenate([out, layer.weights, layer.bias], axis=None)
