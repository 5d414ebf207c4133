"""The work that benchmarks time: Xu's front end and network, on random data."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from fastasc.backend.protocol import Backend
from fastasc.backend.values import Array, Clips, Layer, MelBank, Network, Training
from fastasc.benchmark.timing import Work
from fastasc.frontend.filters import mel_bank, polyphase

SOURCE_RATE, SAMPLE_RATE, CLIP_SECONDS = 44_100, 16_000, 30
BANDS, CONTEXT, HIDDEN, CLASSES = 40, 11, (500, 500), 15
FRAMES_PER_CLIP = 1501
LEARNING_RATE = 0.005


def xu_bank() -> MelBank:
    return mel_bank(SAMPLE_RATE, n_fft=1024, win_length=640, hop_length=320, n_mels=BANDS)


def random_audio(clips: int, sample_rate: int) -> Clips:
    length = CLIP_SECONDS * sample_rate
    samples = np.random.default_rng(0).random(clips * length, dtype=np.float32) - 0.5
    return Clips.packed(samples, [length] * clips)


def random_training(clips: int, batch_size: int, seed: int = 0) -> Training:
    """Each class has a faint spectrum of its own under noise, so there is something to learn."""
    rng = np.random.default_rng(seed)
    targets = np.arange(clips, dtype=np.int32) % CLASSES
    frames = rng.standard_normal((clips, FRAMES_PER_CLIP, BANDS), dtype=np.float32)
    frames += rng.normal(0, 0.1, (CLASSES, 1, BANDS)).astype(np.float32)[targets]
    layers = tuple(
        Layer(
            rng.normal(0, (2 / inputs) ** 0.5, (inputs, outputs)).astype(np.float32),
            np.zeros(outputs, np.float32),
        )
        for inputs, outputs in pairwise((BANDS * CONTEXT, *HIDDEN, CLASSES))
    )
    mean, scale = np.zeros(BANDS, np.float32), np.ones(BANDS, np.float32)
    return Training(
        Network(mean, scale, CONTEXT, layers, heads=(CLASSES,)),
        Clips.packed(frames.reshape(-1, BANDS), [FRAMES_PER_CLIP] * clips),
        targets[:, None],
        head_weights=(1.0,),
        dropout=(0.1, 0.3, 0.3),
        batch_size=batch_size,
        momentum=0.9,
        weight_decay=1e-4,
        frozen=0,
        seed=seed,
    )


def resampling(backend: Backend, audio: Clips) -> Work:
    """Counts seconds of audio."""
    held, resampler = backend.hold(audio), polyphase(SOURCE_RATE, SAMPLE_RATE)
    return Work(
        lambda: _last(backend, backend.resample(held, resampler)), audio.total / SOURCE_RATE
    )


def logmel(backend: Backend, audio: Clips) -> Work:
    """Counts seconds of audio. Its run returns the last frame."""
    held, bank = backend.hold(audio), xu_bank()
    return Work(lambda: _last(backend, backend.logmel(held, bank)), audio.total / SAMPLE_RATE)


def training(backend: Backend, job: Training, steps: int, together: int = 1) -> Work:
    """Counts frames, over all the networks that train ``together``. Its run returns a mean loss."""
    job = replace(job, frames=backend.hold(job.frames))
    trainers = [backend.trainer(replace(job, seed=n)) for n in range(together)]
    frames = together * steps * job.batch_size

    def run() -> float:
        for trainer in trainers:
            trainer.run(steps, LEARNING_RATE)
        return sum(trainer.take_loss() for trainer in trainers) / frames

    return Work(run, frames)


def inference(backend: Backend, network: Network, frames: Clips) -> Work:
    """Counts frames. Its run returns each clip's probabilities."""
    held, classifier = backend.hold(frames), backend.classifier(network)
    return Work(lambda: backend.to_host(classifier.score(held).confidence), frames.total)


def _last(backend: Backend, clips: Clips) -> Array:
    """Reading it waits for the device."""
    return backend.to_host(clips.values[-1:])[0]
