"""What the passes do alone, beyond their part in a training step."""

import numpy as np
import pytest

from fastasc.backend.cpu.machine import Machine
from fastasc.backend.cpu.panels import PanelLayer, from_panels, to_panels, zero_panels
from fastasc.backend.values import Layer
from tests.backend.cases import assert_close, noise


def test_backward_without_inputs_is_the_bare_product(instruction_set):
    machine = Machine(1, instruction_set, fp32=True)
    weights, deltas = noise(150, 70), noise(9, 70, seed=1)
    width = machine.kernels.PANEL_WIDTH
    layer, out = PanelLayer.pack(Layer(weights, noise(70)), width), zero_panels(9, 150, width)
    backward = machine.kernels.Backward(
        layer, None, to_panels(deltas, 9, width), out, hidden=True, dropout=0.0
    )
    machine.team.complete(backward)
    assert_close(from_panels(out, 9, 150), np.float64(deltas) @ weights.T, atol=2e-5)


def test_bf16_is_refused_without_amx():
    kernels = Machine(1, "baseline").kernels
    layer = PanelLayer.pack(Layer(noise(1, 1), noise(1)), kernels.PANEL_WIDTH)
    values = zero_panels(1, 1, kernels.PANEL_WIDTH)
    with pytest.raises(ValueError, match="bf16 needs AMX"):
        kernels.Backward(layer, None, values, values, hidden=True, dropout=0.0, bf16=True)
