"""For each kernel, its work and what that costs at the least. Each is checked as it is made."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fastasc.backend.cepstra import DELTA_FRAMES
from fastasc.backend.protocol import Backend
from fastasc.backend.texture import TextureLayout
from fastasc.backend.values import Array, Clips, Network
from fastasc.benchmark import plain, workloads
from fastasc.benchmark.plain import require_close
from fastasc.benchmark.timing import Work
from fastasc.benchmark.workloads import BANDS, COMPONENTS, MFCC, SAMPLE_RATE, SOURCE_RATE, XU
from fastasc.frontend.filters import polyphase
from fastasc.frontend.logmel import DEFAULT_FRONT_END

CLIPS = 32
_BATCH_SIZES = (100, 256, 4096)
_FLOAT = 4
_FRAME_RATE = SAMPLE_RATE / XU.hop_length
_OPERATIONS_PER_TEXTURE_VALUE = 60
"""Roughly: three or four for each of the 18 statistics."""


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    unit: str
    work: Work
    operations: float
    """For each unit, by the textbook's method. A multiply-add is two."""
    traffic: float
    """For each unit, the bytes that must be read from memory or written to it."""
    bf16: bool = False


def resample(backend: Backend) -> Iterator[Case]:
    def tone(rate: int) -> Array:
        return np.sin(2 * np.pi * 997 / rate * np.arange(rate)).astype(np.float32)

    length = workloads.CLIP_SECONDS * SOURCE_RATE
    audio = Clips.packed(np.resize(tone(SOURCE_RATE), CLIPS * length), [length] * CLIPS)
    work = workloads.resampling(backend, audio)
    clear_of_the_end = backend.to_host(work.run())[:-SAMPLE_RATE]
    require_close("resample", clear_of_the_end, tone(SAMPLE_RATE), tolerance=1e-3)
    operations = 2 * polyphase(SOURCE_RATE, SAMPLE_RATE).taps.shape[1] * SAMPLE_RATE
    yield Case("44.1 to 16 kHz", "audio s", work, operations, _FLOAT * (SOURCE_RATE + SAMPLE_RATE))


def logmel(backend: Backend) -> Iterator[Case]:
    audio = workloads.random_audio(CLIPS, SAMPLE_RATE)
    work = workloads.logmel(backend, audio)
    require_close("logmel", backend.to_host(work.run()), plain.logmel(audio[-1], XU.bank))
    yield _from_audio("FFT of 1,024, 40 bands", work, BANDS)


def mfcc(backend: Backend) -> Iterator[Case]:
    audio = workloads.random_audio(CLIPS, SAMPLE_RATE)
    work = workloads.mfcc(backend, audio)
    expected = plain.cepstra(plain.logmel(audio[-1], XU.bank), MFCC)
    require_close("mfcc", backend.to_host(work.run()), expected)
    after_logmel = 2 * MFCC.coefficients * (BANDS + 2 * DELTA_FRAMES)
    yield _from_audio("audio to 20, and deltas", work, MFCC.width, after_logmel)


def texture(backend: Backend) -> Iterator[Case]:
    length, layout = DEFAULT_FRONT_END.texture, TextureLayout(DEFAULT_FRONT_END.bands)
    frames = workloads.random_frames(CLIPS, layout.bands)
    starts = np.arange(0, frames.total - length, length // 2)
    windows = Clips(frames.values, starts, np.full_like(starts, length))
    held = backend.hold(windows)
    work = Work(lambda: workloads.awaited(backend, backend.texture(held, layout)), len(windows))
    expected = np.array([plain.texture(windows[index]) for index in (-2, -1)])
    require_close("texture", backend.to_host(work.run()), expected)
    values = length * layout.bands
    costs = _OPERATIONS_PER_TEXTURE_VALUE * values, _FLOAT * (values / 2 + layout.width)
    yield Case("4 s of 60 bands", "windows", work, *costs)


def train(backend: Backend) -> Iterator[Case]:
    """The check is one step from rest at a rate of 1, on a batch that is all of four clips."""
    bf16, job = backend.precision == "bf16", workloads.random_training(CLIPS, batch_size=1)
    network, targets = job.network, job.targets[:4]
    for size in _BATCH_SIZES:
        job = replace(job, batch_size=size)
        batch = Clips.packed(job.frames.values[:size], [size // 4] * 4)
        trainer = backend.trainer(
            replace(job, frames=batch, targets=targets, dropout=(0, 0, 0), weight_decay=0)
        )
        trainer.run(1, rate=1)
        step = _weights(network) - _weights(trainer.network())
        # Rounding puts a few ReLUs on the other side of zero, which changes whole gradients.
        require_close("train", step, plain.gradient(network, batch, targets), 0.1 if bf16 else 0.01)
        work = workloads.training(backend, job, steps=max(8192 // size, 4))
        costs = workloads.training_operations(network), _FLOAT * network.layers[0].inputs
        yield Case(f"batch {size:,}", "frames", work, *costs, bf16)


def predict(backend: Backend) -> Iterator[Case]:
    bf16, job = backend.precision == "bf16", workloads.random_training(CLIPS, batch_size=1)
    work = workloads.inference(backend, job.network, job.frames)
    expected = plain.forward(job.network, job.frames.take([-1]))[-1].mean(axis=0, keepdims=True)
    require_close("predict", work.run(), expected, tolerance=0.01 if bf16 else 1e-4)
    operations = 2 * len(_weights(job.network))
    yield Case("frames to clip scores", "frames", work, operations, _FLOAT * BANDS, bf16)


def gmm(backend: Backend) -> Iterator[Case]:
    frames, start = workloads.random_frames(CLIPS, MFCC.width), workloads.random_mixture()
    one_step = workloads.em(backend, frames.take([0, 1]), start, steps=1).run()
    require_close("gmm", one_step, plain.em_step(frames.values[: frames.offsets[2]], start))
    # For each value and component, the likelihood takes two multiply-adds and so do the moments.
    costs = 8 * MFCC.width * COMPONENTS, _FLOAT * MFCC.width
    yield Case("EM, 16 × 60", "frames", workloads.em(backend, frames, start, steps=4), *costs)


def _from_audio(name: str, work: Work, width: int, after_logmel: int = 0) -> Case:
    window_fft_and_powers = XU.n_fft * (1 + 2.5 * math.log2(XU.n_fft) + 1.5)
    per_frame = window_fft_and_powers + 2 * int(np.count_nonzero(XU.bank.filters)) + after_logmel
    traffic = _FLOAT * (SAMPLE_RATE + _FRAME_RATE * width)
    return Case(name, "audio s", work, _FRAME_RATE * per_frame, traffic)


def _weights(network: Network) -> Array:
    return np.concatenate([layer.weights for layer in network.layers], axis=None)
