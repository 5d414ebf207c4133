"""Seeded inputs for the backends, and the comparisons with the reference that tests share."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from fastasc.backend.degradation import Degradations
from fastasc.backend.texture import TextureLayout
from fastasc.backend.training import Training
from fastasc.backend.values import Clips, Layer, Network
from fastasc.benchmark import plain
from tests import reference


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def random_clips(lengths, *bands):
    return Clips.packed(noise(sum(lengths), *bands, seed=1), lengths)


def random_network(*, bands=5, context=3, hidden=(13,), heads=(4,), link="softmax"):
    sizes = pairwise((bands * context, *hidden, sum(heads)))
    layers = tuple(
        Layer(noise(low, high, seed=2 + i) * (2 / low) ** 0.5, noise(high, seed=20 + i) / 10)
        for i, (low, high) in enumerate(sizes)
    )
    mean, scale = noise(bands, seed=30) / 3, np.exp(noise(bands, seed=31) / 5)
    return Network(mean, scale, context, layers, heads, link)


def random_training(
    *, lengths=(20, 31, 9), bands=5, context=3, hidden=(13,), heads=(4,), **settings
):
    """A small run with dropout, momentum and decay switched on, but for what `settings` changes."""
    training = Training(
        network=random_network(bands=bands, context=context, hidden=hidden, heads=heads),
        frames=random_clips(lengths, bands),
        targets=np.random.default_rng(40).integers(
            heads, size=(len(lengths), len(heads)), dtype="i4"
        ),
        head_weights=tuple(0.6 / (1 + head) for head in range(len(heads))),
        dropout=(0.1,) + (0.3,) * len(hidden),
        batch_size=16,
        momentum=0.9,
        weight_decay=0.01,
        frozen=0,
        seed=7,
    )
    return replace(training, **settings)


def soft_training(link, *, by_frame=False, **settings):
    """The same, with a probability of each class for each clip or frame. A third are 0 or 1."""
    training = random_training(**settings)
    rows = training.frames.total if by_frame else len(training.frames)
    targets = (noise(rows, sum(training.network.heads), seed=41) / 2 + 0.5).clip(0, 1)
    return replace(training, network=replace(training.network, link=link), targets=targets)


def parameters(network):
    return [values for layer in network.layers for values in (layer.weights, layer.bias)]


def assert_identical(network, other):
    for values, expected in zip(parameters(network), parameters(other), strict=True):
        assert np.isfinite(values).all()
        assert_array_equal(values, expected)


def assert_close(actual, expected, *, rtol=0.0, atol=0.0):
    """Unlike NumPy's default, this fails on a NaN and on a shape that merely broadcasts."""
    assert np.shape(actual) == np.shape(expected)
    assert_allclose(actual, expected, rtol=rtol, atol=atol, equal_nan=False)


def assert_trains_like_reference(backend, training, *, steps=3, rate=0.05, bf16=False):
    """Compare how far each parameter moved, so that its initial value cannot hide an error."""
    trainer, expected = backend.trainer(training), reference.Trainer(training, bf16=bf16)
    for each in (trainer, expected):
        each.run(steps, rate)
    # A sum in another order can round to the neighbouring bfloat16, 2^-8 away.
    tolerance = 2**-8 if bf16 else 2e-5
    assert_close(trainer.take_loss(), expected.take_loss(), rtol=tolerance, atol=1e-6)
    networks = training.network, trainer.network(), expected.network()
    for start, actual, wanted in zip(*map(parameters, networks), strict=True):
        storage = steps * np.spacing(np.abs(wanted).max())
        assert_close(actual, wanted, atol=tolerance * np.abs(wanted - start).max() + storage)


def assert_scores_like_reference(backend, network, frames, *, bf16=False):
    scores = backend.classifier(network).score(frames)
    confidence, votes = reference.scores(network, frames, bf16=bf16)
    assert_close(backend.to_host(scores.confidence), confidence, atol=2**-9 if bf16 else 2e-6)
    assert_close(backend.to_host(scores.votes), votes, atol=1e-6)


def assert_clips_score_as_if_alone(classifier, frames):
    """Even beside a first clip of NaNs."""
    frames[0][:] = np.nan
    together = classifier.score(frames).confidence
    for clip, expected in enumerate(together):
        assert_array_equal(classifier.score(frames.take([clip])).confidence[0], expected)
    assert np.isfinite(together[1:]).all()


def assert_activations_like_reference(backend, network, frames, *, bf16=False):
    classifier, values = backend.classifier(network), reference.windows(network, frames)
    operand = reference.to_bf16 if bf16 else reference.unrounded
    for index, layer in enumerate(network.layers):
        values = operand(values) @ operand(layer.weights) + layer.bias
        if layer is not network.layers[-1]:
            values = np.maximum(values, 0)
        actual = backend.to_host(classifier.activations(frames, index))
        assert actual.dtype == np.float32
        assert_close(actual, values, atol=(2**-8 if bf16 else 2e-6) * np.abs(values).max())


def host_clips(backend, clips):
    """A backend's answer as one host array a clip, which must lie end to end."""
    values = backend.to_host(clips.values)
    assert values.dtype == np.float32
    assert len(values) == clips.total
    assert_array_equal(clips.starts, clips.offsets[:-1])
    return np.split(values, clips.offsets[1:-1])


def assert_same_logmel(actual, expected):
    """An FFT's rounding error follows the frame's strongest bins, not each band's own power."""
    assert actual.shape == expected.shape
    amplitude, wanted = np.exp(np.float64(actual) / 2), np.exp(np.float64(expected) / 2)
    peak = wanted.max(axis=1, keepdims=True)
    assert_close(amplitude / peak, wanted / peak, rtol=1e-5, atol=5e-6)


def assert_logmel_like_reference(backend, samples, bank):
    results = host_clips(backend, backend.logmel(samples, bank))
    assert len(results) == len(samples)
    for clip, frames in enumerate(results):
        assert_same_logmel(frames, reference.logmel(samples[clip], bank))


def assert_resamples_like_reference(backend, samples, polyphase):
    results = host_clips(backend, backend.resample(samples, polyphase))
    assert len(results) == len(samples)
    for clip, output in enumerate(results):
        assert_close(output, reference.resample(samples[clip], polyphase), atol=5e-6)


def random_degradations(lengths, bands):
    """Clips of frames, and something to do to each."""
    rng, count = np.random.default_rng(bands), len(lengths)

    def shares(*shape):
        return rng.random(shape, np.float32)

    delays, after, phases = rng.integers(0, 20, (3, count))
    return Clips.packed(4 * noise(sum(lengths), bands) - 8, lengths), Degradations(
        lengths=delays + lengths + after,
        delays=delays,
        periods=lengths + rng.integers(0, 20, count),
        wets=shares(count),
        decays=shares(count),
        gains=shares(count, bands) ** 8,
        noises=shares(count, bands) ** 8 / 100,
        phases=phases,
        flicker=2 * shares(13, bands),
        widths=shares(bands) / bands,
    )


def textures(backend, windows, exponent=0.0, dynamics=False):
    layout = TextureLayout(windows.values.shape[1], exponent, dynamics)
    return backend.to_host(backend.texture(windows, layout))


def assert_textures_like_reference(backend, windows, exponent=0.0):
    """A cepstrum's rounding error follows the length of the vector of means."""
    rows, bands = textures(backend, windows, exponent), windows.values.shape[1]
    assert rows.dtype == np.float32
    assert len(rows) == len(windows)
    for window, row in enumerate(rows):
        expected = plain.texture(windows[window], exponent)
        spectra = 2 * bands
        assert_close(
            row[:spectra], expected[:spectra], atol=1e-6 * np.linalg.norm(expected[:bands])
        )
        assert_close(row[spectra:], expected[spectra:], atol=5e-5)
