"""The work that benchmarks time: Xu's system and the DCASE baseline, on random data."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from fastasc.backend.cepstra import CepstrumLayout
from fastasc.backend.mixture import Mixtures
from fastasc.backend.protocol import Backend
from fastasc.backend.training import Training
from fastasc.backend.values import Array, Clips, Layer, Network
from fastasc.benchmark.timing import Work
from fastasc.frontend.filters import polyphase
from fastasc.frontend.logmel import LogMel

XU = LogMel()
SOURCE_RATE, SAMPLE_RATE, CLIP_SECONDS = 44_100, XU.sample_rate, 30
BANDS, CONTEXT, HIDDEN, CLASSES = XU.bands, XU.context, (500, 500), 15
FRAMES_PER_CLIP = 1501
MFCC, COMPONENTS = CepstrumLayout(BANDS, 20), 16
_LEARNING_RATE = 0.005


def random_audio(clips: int, sample_rate: int) -> Clips:
    length = CLIP_SECONDS * sample_rate
    samples = np.random.default_rng(0).random(clips * length, dtype=np.float32)
    samples -= 0.5
    return Clips.packed(samples, [length] * clips)


def random_frames(clips: int, bands: int, classes: int = CLASSES) -> Clips:
    """The classes take turns. Each has a faint spectrum of its own under noise, to be learnt."""
    rng = np.random.default_rng(1)
    frames = rng.standard_normal((clips, FRAMES_PER_CLIP, bands), dtype=np.float32)
    frames += rng.normal(0, 0.1, (classes, 1, bands)).astype(np.float32)[np.arange(clips) % classes]
    return Clips.packed(frames.reshape(-1, bands), [FRAMES_PER_CLIP] * clips)


def random_training(
    clips: int, batch_size: int, hidden: tuple[int, ...] = HIDDEN, classes: int = CLASSES
) -> Training:
    rng = np.random.default_rng(0)
    layers = tuple(
        Layer(
            rng.normal(0, (2 / inputs) ** 0.5, (inputs, outputs)).astype(np.float32),
            np.zeros(outputs, np.float32),
        )
        for inputs, outputs in pairwise((BANDS * CONTEXT, *hidden, classes))
    )
    mean, scale = np.zeros(BANDS, np.float32), np.ones(BANDS, np.float32)
    return Training(
        Network(mean, scale, CONTEXT, layers, heads=(classes,)),
        random_frames(clips, BANDS, classes),
        np.arange(clips, dtype=np.int32)[:, None] % classes,
        head_weights=(1.0,),
        dropout=(0.1, *[0.3] * len(hidden)),
        batch_size=batch_size,
        momentum=0.9,
        weight_decay=1e-4,
        frozen=0,
        seed=0,
    )


def random_mixture() -> Mixtures:
    means = np.random.default_rng(2).normal(0, 0.3, (1, COMPONENTS, MFCC.width)).astype(np.float32)
    weights = np.full((1, COMPONENTS), 1 / COMPONENTS, np.float32)
    return Mixtures(weights, means, np.ones_like(means))


def learning_rate(job: Training) -> float:
    """Less for a batch under Xu's, which would diverge."""
    return _LEARNING_RATE * min(job.batch_size / 100, 1)


def training_operations(network: Network) -> int:
    """For a frame: three dense products a layer, less the first layer's backward one."""
    sizes = [layer.weights.size for layer in network.layers]
    return 2 * (3 * sum(sizes) - sizes[0])


def resampling(backend: Backend, audio: Clips, sample_rate: int = SOURCE_RATE) -> Work:
    """Counts seconds of audio. Its run returns the samples."""
    held, resampler = backend.hold(audio), polyphase(sample_rate, SAMPLE_RATE)
    return Work(
        lambda: awaited(backend, backend.resample(held, resampler).values),
        audio.total / sample_rate,
    )


def logmel(backend: Backend, audio: Clips, front_end: LogMel = XU) -> Work:
    """Counts seconds of audio, at the front end's rate. Its run returns the frames."""
    held, rate = backend.hold(audio), front_end.sample_rate
    return Work(
        lambda: awaited(backend, front_end.frames(backend, held, rate).values), audio.total / rate
    )


def mfcc(backend: Backend, audio: Clips) -> Work:
    """Counts seconds of audio. Its run returns the rows."""
    held = backend.hold(audio)
    return Work(
        lambda: awaited(backend, backend.cepstra(backend.logmel(held, XU.bank), MFCC)),
        audio.total / SAMPLE_RATE,
    )


def training(backend: Backend, job: Training, steps: int, together: int = 1) -> Work:
    """Counts frames, over all the networks that train ``together``. Its run returns a mean loss."""
    job = replace(job, frames=backend.hold(job.frames))
    trainers = [backend.trainer(replace(job, seed=n)) for n in range(together)]
    frames = together * steps * job.batch_size

    def run() -> float:
        for trainer in trainers:
            trainer.run(steps, learning_rate(job))
        return sum(trainer.take_loss() for trainer in trainers) / frames

    return Work(run, frames)


def inference(backend: Backend, network: Network, frames: Clips) -> Work:
    """Counts frames. Its run returns each clip's probabilities."""
    held, classifier = backend.hold(frames), backend.classifier(network)
    return Work(lambda: backend.to_host(classifier.score(held).confidence), frames.total)


def em(backend: Backend, frames: Clips, start: Mixtures, steps: int) -> Work:
    """Counts a frame at each step. Its run returns the means beside the variances."""
    held = backend.hold(frames)

    def run() -> Array:
        mixture = backend.mixtures(start).em(held, np.full(start.dims, 1e-3), steps)
        return np.hstack([mixture.means[0], mixture.variances[0]])

    return Work(run, steps * frames.total)


def awaited(backend: Backend, array: Array) -> Array:
    """The array, where it is, once the device has finished it."""
    backend.to_host(array[-1:])
    return array
