"""What the passes do alone, beyond their part in a training step."""

import numpy as np
import pytest

from fastasc.backend.cpu.machine import Machine, instruction_sets
from fastasc.backend.cpu.panels import PanelLayer, from_panels, to_panels, zero_panels
from fastasc.backend.values import Layer
from tests.backend.cases import assert_close, noise


@pytest.mark.parametrize("name", instruction_sets())
def test_backward_without_inputs_is_the_bare_product(name):
    machine, weights, deltas = Machine(1, name, fp32=True), noise(150, 70), noise(9, 70, seed=1)
    width = machine.kernels.PANEL_WIDTH
    layer, out = PanelLayer.pack(Layer(weights, noise(70)), width), zero_panels(9, 150, width)
    backward = machine.kernels.Backward(
        layer, None, to_panels(deltas, 9, width), out, hidden=True, dropout=0.0
    )
    machine.team.advance(machine.kernels.Program([backward]), 1)
    assert_close(from_panels(out, 9, 150), np.float64(deltas) @ weights.T, atol=2e-5)
