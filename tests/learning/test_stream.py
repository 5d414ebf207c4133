import tracemalloc
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastasc
from fastasc import LEAF, InputError, LogMel, Model, Recipe, Stage, Taxonomy
from fastasc.backend.cpu.backend import CpuBackend
from fastasc.backend.mixture import Mixtures
from fastasc.backend.values import Layer, Network
from fastasc.learning.head import Softmax
from fastasc.learning.predictor import predictor_of
from tests.sounds import tone, write

FRONT_ENDS = {
    "stacked": LogMel(),
    "textures": LogMel(texture=30, context=1),
    "stacked textures": LogMel(texture=9, context=4),
    "cepstra": LogMel(cepstra=8, context=3),
    "odd sizes": LogMel(sample_rate=8000, n_fft=255, win_length=255, hop_length=700, bands=12),
    "gmm": LogMel(cepstra=8, context=1),
    "network and gmm": LogMel(context=5),
}


@cache
def model_of(kind):
    """Random weights, so small that each row has its say in the answer."""

    def noise(*shape):
        return rng.standard_normal(shape, np.float32)

    rng, front_end = np.random.default_rng(0), FRONT_ENDS[kind]
    width, inputs = front_end.rows.width, front_end.rows.width * front_end.context
    layer = Layer(noise(inputs, 3) / (5 * inputs**0.5), noise(3))
    network = Network(noise(width), noise(width), front_end.context, (layer,), (3,))
    dims, variance = (width, 1e4) if kind == "gmm" else (3, 1)
    means = noise(3, 2, dims) * variance**0.5 / 4
    mixtures = Mixtures(np.full((3, 2), 0.5, np.float32), means, np.full_like(means, variance))
    return Model(
        Recipe(front_end, [Stage("only", {LEAF: 1})]),
        Softmax(Taxonomy.flat("abc"), 0.7),
        predictor_of(None if kind == "gmm" else network, mixtures if "gmm" in kind else None),
        seed=0,
        history=(),
        reads_audio=True,
        trained_on=frozenset(),
    )


@pytest.mark.parametrize("kind", FRONT_ENDS)
@settings(max_examples=10, derandomize=True, deadline=None)
@given(
    rate=st.sampled_from([4000, 8000, 11025, 16000, 22051, 32000, 44100, 48000]),
    chunks=st.lists(
        st.tuples(
            st.sampled_from([0, 1e-6, 0.013, 0.1, 0.37, 1, 2.6]),
            st.sampled_from([0.3, 0.01, 0.1, 0]),
        ),
        min_size=4,
        max_size=10,
    ),
)
def test_at_any_moment_it_answers_as_for_all_the_samples_so_far(kind, rate, chunks):
    model, rng, heard = model_of(kind), np.random.default_rng(0), np.empty(0)
    stream = model.stream(rate, threads=1)
    for seconds, level in chunks:
        chunk = level * rng.standard_normal(int(np.ceil(seconds * rate)))
        stream.push(chunk)
        heard = np.concatenate([heard, chunk])
        chunk[:] = np.nan
        for decision in ("confidence", "votes"):
            try:
                expected = model.probabilities(heard, rate, decision=decision, threads=1)
            except InputError:  # nothing but silence
                assert stream.probabilities(decision=decision) is None
            else:
                actual = stream.probabilities(decision=decision)
                np.testing.assert_allclose(actual, expected, atol=5e-6, strict=True)


def test_a_sample_at_a_time_gives_what_predict_says_of_the_file(tmp_path):
    model, samples = model_of("textures"), tone(450, 1.5, rate=4000)
    stream = model.stream(4000)
    for sample in samples:
        stream.push([sample])
    (prediction,) = fastasc.predict(
        model, write(tmp_path / "a.wav", samples, 4000, subtype="FLOAT")
    )
    expected = [*prediction.probabilities.values()]
    np.testing.assert_allclose(stream.probabilities(), expected, atol=1e-6)


@pytest.mark.parametrize(
    "bad", [[0, np.nan], [-np.inf], np.r_[np.ones(2**21), 1e30], [[0.1, 0.1]], [1, 2], None]
)
def test_a_bad_chunk_is_refused_and_leaves_no_trace(bad):
    model, samples = model_of("stacked"), tone(450, 3)
    stream = model.stream(16000)
    stream.push(samples[:20_000])
    with pytest.raises(InputError):
        stream.push(bad)
    stream.push(samples[20_000:])
    np.testing.assert_allclose(stream.probabilities(), model.probabilities(samples, 16000), 1e-5)


def test_neither_memory_nor_work_grows_with_what_was_heard(monkeypatch):
    model, long = model_of("textures"), np.resize(tone(450), 2**23).astype(np.float64)
    stream = model.stream(16000, threads=1)
    tracemalloc.start()
    stream.push(long)
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < long.nbytes / 50 and peak < long.nbytes / 5

    expected, lengths, logmel = model.probabilities(long, 16000), [], CpuBackend.logmel
    monkeypatch.setattr(CpuBackend, "logmel", lambda *a: lengths.append(a[1].total) or logmel(*a))
    np.testing.assert_allclose(stream.probabilities(), expected, atol=1e-6)
    assert 0 < sum(lengths) < 20_000


@pytest.mark.parametrize("rate", [0, -1, np.nan, "16000", None])
def test_a_bad_rate_is_refused_at_once(rate):
    with pytest.raises(InputError, match="rate"):
        model_of("stacked").stream(rate)


def test_a_model_of_frames_has_no_stream():
    with pytest.raises(InputError, match="npy frames"):
        replace(model_of("stacked"), reads_audio=False).stream(16000)
