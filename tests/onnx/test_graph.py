"""onnxruntime gives the model's own probabilities."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import onnx
import pytest

from fastasc import LEAF, LogMel, Model, Recipe, Stage, Taxonomy
from fastasc.backend import select_backend
from fastasc.backend.values import Layer, Network
from fastasc.frontend.logmel import DEFAULT_FRONT_END
from fastasc.frontend.waveforms import as_clip
from fastasc.learning.head import Softmax
from fastasc.learning.predictor import predictor_of
from fastasc.onnx.model import to_onnx
from tests.batches import rows_of
from tests.sounds import tone

SHORT_WINDOWS = LogMel(n_fft=64, win_length=64, hop_length=32, bands=8, context=1, texture=13)
FRONT_ENDS = {
    "default": DEFAULT_FRONT_END,
    "stacked frames": LogMel(),
    "cepstra": LogMel(cepstra=20, context=9),
    "odd size": LogMel(n_fft=405, win_length=300, hop_length=77, fmin=300, fmax=5000, context=4),
    "prime size": LogMel(n_fft=101, win_length=101, hop_length=150, bands=9),
    "large prime size": LogMel(n_fft=2053, hop_length=2000, sample_rate=44100),
    "stacked textures": replace(SHORT_WINDOWS, context=3),
    "least of all": LogMel(n_fft=4, win_length=4, hop_length=40, bands=1, context=1, texture=1),
}


def bursts(samples, seed=0):
    """Noise whose level jumps, so that a frame or a window out of place changes the answer."""
    rng = np.random.default_rng(seed)
    levels = np.repeat(10 ** rng.uniform(-2, -0.5, samples // 50 + 1), 50)[:samples]
    return np.float32(rng.normal(0, levels))


def untrained(front_end):
    """Random weights heed every input, and these keep every probability far from 0 and 1."""
    rng, backend = np.random.default_rng(0), select_backend("cpu")
    frames = front_end.frames(backend, as_clip(bursts(20_000)), front_end.sample_rate).values
    rows = rows_of(front_end, frames)
    layers = tuple(
        Layer(*(np.float32(rng.normal(0, inputs**-0.5, s)) for s in ((inputs, outputs), outputs)))
        for inputs, outputs in pairwise([front_end.context * front_end.rows.width, 24, 16, 5])
    )
    network = Network(
        rows.mean(axis=0), 1 / (rows.std(axis=0) + 1), front_end.context, layers, (5,)
    )
    recipe = Recipe(front_end, [Stage("net", {LEAF: 1.0}, hidden=(24, 16))])
    taxonomy = Taxonomy(tuple((label,) for label in "abcde"))
    return Model(recipe, Softmax(taxonomy, 1.7), predictor_of(network), 0, (), True, frozenset())


def runner(model):
    exported = to_onnx(model, "test")
    onnx.checker.check_model(exported, full_check=True)
    onnxruntime = pytest.importorskip("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(exported.SerializeToString(), options)
    return lambda samples: session.run(None, {"waveform": np.float32(samples)})[0]


def assert_agrees(model, clips):
    run = runner(model)
    for clip in clips:
        expected = model.probabilities(clip, model.front_end.sample_rate, precision="fp32")
        np.testing.assert_allclose(run(clip), expected, atol=1e-4, err_msg=f"{len(clip)} samples")


@pytest.mark.parametrize("front_end", FRONT_ENDS.values(), ids=FRONT_ENDS)
def test_any_front_end_on_clips_of_any_length(front_end):
    hop = front_end.hop_length
    lengths = (1, 2, hop - 1, hop, hop + 1, 20 * hop, min(601 * hop, 200_000))
    assert_agrees(untrained(front_end), [bursts(length, seed=1) for length in lengths])


@pytest.mark.parametrize(("texture", "cepstra"), [(12, 0), (13, 0), (0, 5)])
def test_each_number_of_frames_gets_its_windows(texture, cepstra):
    clips = [bursts(32 * frames - 1, frames) for frames in (*range(1, 36), 2500)]
    assert_agrees(untrained(replace(SHORT_WINDOWS, texture=texture, cepstra=cepstra)), clips)


@pytest.mark.parametrize("name", ["default", "cepstra"])
def test_silence_is_dropped_and_quiet_sound_is_not(name):
    gap, offset = np.zeros(9000), np.full(9000, 1 / 4096)
    dither = np.random.default_rng(0).integers(-1, 2, 9000) / 32768 / 2
    broken = [np.r_[lull, bursts(3000), lull, tone(440), lull] for lull in (gap, offset, dither)]
    assert_agrees(untrained(FRONT_ENDS[name]), [*broken, bursts(30_000) * 3e-4])


@pytest.mark.parametrize("amplitude", [0.01, 1])
def test_pure_tones_agree_though_their_far_bands_hold_only_rounding_errors(amplitude):
    phases = 2 * np.pi * np.arange(20_000) / 16000
    tones = [amplitude * np.sin(hertz * phases) for hertz in (443, 1000)]
    assert_agrees(untrained(DEFAULT_FRONT_END), tones)


def test_silence_gives_zeros_and_a_bad_sample_gives_nan():
    run = runner(untrained(SHORT_WINDOWS))
    for length in (0, 1, 5000):
        assert run(np.zeros(length)).tolist() == [0] * 5
    for bad in (np.nan, np.inf, 1e30):
        assert np.isnan(run(np.r_[bursts(500), bad, bursts(500)])).all()
