"""Turns Whisper's encoder into a graph from a waveform to an embedding.

The encoder takes 30 s of log-mel frames, but works on less once its table of positions is cut to
match. The embedding is the mean and the peak over time of the outputs of its convolutions and of
its first layers. Each window is brought to one level, so a gain does not change it.
"""

import math

import numpy as np
import onnx
from onnx import numpy_helper

from fastasc.frontend.filters import mel_bank

_N_FFT, _HOP, _BANDS = 400, 160, 80
_POSITIONS = "embed_positions.weight"
_SILENT = -7.4
"""In log10 of mel power: the dither of 16-bit audio stays under it."""

_BEFORE = """
    samples = Unsqueeze <axes = [1]> (waveform)
    spectra = Conv <strides = [160], pads = [200, 199]> (samples, fourier)
    squares = Mul (spectra, spectra)
    power = MatMul (filters, squares)
    floored = Max (power, floor)
    nepers = Log (floored)
    bels = Mul (nepers, bels_per_neper)
    peak = ReduceMax <axes = [1, 2]> (bels)
    relative = Sub (bels, peak)
    raised = Max (relative, lowest)
    shifted = Add (raised, five)
    input_features = Div (shifted, four)

    loudest = ReduceMax <axes = [1]> (bels)
    by_token = MaxPool <kernel_shape = [2], strides = [2], ceil_mode = 1> (loudest)
    sounding = Greater (by_token, silent)
    heard = Cast <to = 1> (sounding)
    counted = Add (heard, floor)
    total = ReduceSum <axes = [2]> (counted)
    shares = Div (counted, total)

    sizes = Shape (by_token)
    tokens = Gather (sizes, time_axis)
    positions = Slice (position_table, start, tokens)
"""
"""Whisper's own features, each token's share in the pooling, and as many positions as tokens."""
_AFTER = """
    means = MatMul (shares, states)
    marks = Transpose <perm = [0, 2, 1]> (sounding)
    sounds = Where (marks, states, means)
    peaks = ReduceMax <axes = [1]> (sounds)
    both = Concat <axis = 2> (means, peaks)
    embedding = Flatten (both)
"""


def wrap_whisper(model: onnx.ModelProto, layers: int) -> None:
    """Change the encoder, in place, to take batch × samples at 16 kHz and give batch × values."""
    bank = mel_bank(
        16000, n_fft=_N_FFT, win_length=_N_FFT, hop_length=_HOP, n_mels=_BANDS, fmin=0, fmax=None
    )
    waves = np.fft.rfft(np.diag(bank.window.astype(np.float64)), axis=0)
    floats = {
        "fourier": np.concatenate([waves.real, waves.imag])[:, None],
        "filters": np.tile(bank.filters, 2),
        "floor": 1e-10,
        "bels_per_neper": 1 / math.log(10),
        "lowest": -8,
        "four": 4,
        "five": 5,
        "silent": _SILENT,
    }
    constants = {name: np.asarray(value, np.float32) for name, value in floats.items()}
    constants |= {"start": np.array([0]), "time_axis": np.array([2])}

    graph = model.graph
    next(table for table in graph.initializer if table.name == _POSITIONS).name = "position_table"
    graph.initializer.extend(numpy_helper.from_array(v, name) for name, v in constants.items())
    before = onnx.parser.parse_graph(f"before (float[batch, samples] waveform) => () {{{_BEFORE}}}")
    before.node[-1].output[0] = _POSITIONS
    after = onnx.parser.parse_graph(f"after () => (float[batch, ?] embedding) {{{_AFTER}}}")
    outputs = ["/Transpose_output_0", *(f"/layers.{n}/Add_1_output_0" for n in range(layers))]
    join = onnx.helper.make_node("Concat", outputs, ["states"], axis=2)
    nodes = [*before.node, *graph.node, join, *after.node]
    del graph.node[:], graph.input[:], graph.output[:]
    graph.node.extend(nodes)
    graph.input.extend(before.input)
    graph.output.extend(after.output)
