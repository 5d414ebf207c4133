"""The CUDA backend as users get it: a call must first give the CPU's answer to a small job.

Each check runs when its call is first made, with those of the call's settings that are compiled
into kernels. So a job compiles little that it does not need.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.cepstra import CepstrumLayout
from fastasc.backend.cpu.backend import CpuBackend
from fastasc.backend.cuda.backend import CudaBackend
from fastasc.backend.cuda.classifier import CudaClassifier
from fastasc.backend.cuda.mixtures import CudaMixtures
from fastasc.backend.cuda.perceptron import CudaPerceptron
from fastasc.backend.cuda.probe import brief
from fastasc.backend.cuda.runtime import Runtime
from fastasc.backend.cuda.trainer import CudaTrainer
from fastasc.backend.degradation import Degradations
from fastasc.backend.filters import Gate, MelBank, Polyphase
from fastasc.backend.mixture import Mixtures
from fastasc.backend.multiscale import MultiscaleLayout, Pools
from fastasc.backend.protocol import Backend
from fastasc.backend.texture import TextureLayout
from fastasc.backend.training import Objective, Training
from fastasc.backend.values import Array, Clips, Floats, Indices, Layer, Link, Network
from fastasc.errors import DeviceError

_TOLERANCE = 0.05
"""As a share of a result's norm. bf16 stays well inside it, and a broken kernel far outside."""


@cache
def checked_backend(runtime: Runtime, fp32: bool) -> Backend:
    backend = _CheckedBackend(runtime, fp32)
    _check(backend, _copies)  # a broken installation fails at its first kernel
    return backend


class _CheckedBackend(CudaBackend):
    def moments(self, rows: Clips) -> NDArray[np.float64]:
        _check(self, _moments)
        return super().moments(rows)

    def silent_frames(self, frames: Array, gate: Gate) -> Indices:
        _check(self, _silences)
        return super().silent_frames(frames, gate)

    def resample(self, samples: Clips, polyphase: Polyphase) -> Clips:
        _check(self, _resampled_audio)
        return super().resample(samples, polyphase)

    def logmel(self, samples: Clips, bank: MelBank) -> Clips:
        _check(self, _mel_frames, bank.n_fft)
        return super().logmel(samples, bank)

    def cepstra(self, frames: Clips, layout: CepstrumLayout) -> Array:
        _check(self, _cepstra, layout)
        return super().cepstra(frames, layout)

    def texture(self, windows: Clips, layout: TextureLayout) -> Array:
        _check(self, _textures, layout)
        return super().texture(windows, layout)

    def degrade(self, clips: Clips, degradations: Degradations) -> Clips:
        _check(self, _degraded_frames, clips.values.shape[-1])
        return super().degrade(clips, degradations)

    def pool_frames(self, frames: Clips, pools: Pools) -> Clips:
        _check(self, _multiscale_rows)  # which covers the contrasts too
        return super().pool_frames(frames, pools)

    def cross_entropy(self, logits: Array, objective: Objective) -> tuple[Array, Array]:
        _check(self, _loss_gradients, objective.link, objective.targets.dtype)
        return super().cross_entropy(logits, objective)

    def perceptron(
        self, layers: Sequence[Layer], velocity: Sequence[Layer], seed: int
    ) -> CudaPerceptron:
        _check(self, _input_gradients)
        return super().perceptron(layers, velocity, seed)

    def trainer(self, training: Training) -> CudaTrainer:
        _check(self, _gradients, training.network.link, training.targets.dtype)
        return super().trainer(training)

    def classifier(self, network: Network) -> CudaClassifier:
        widths = tuple(layer.outputs for layer in network.layers)
        _check(self, _probabilities, network.bands, network.context, widths, network.link)
        return super().classifier(network)

    def mixtures(self, mixtures: Mixtures) -> CudaMixtures:
        _check(self, _mixtures, mixtures.components)
        return super().mixtures(mixtures)


@cache
def _check(backend: CudaBackend, job: Callable[..., list[Array]], *settings: Hashable) -> None:
    """``job`` is named for its results."""
    gpu = CudaBackend(backend.runtime, backend.fp32)
    try:
        answers = [*map(gpu.to_host, job(gpu, *settings))]
    except DeviceError:
        raise
    except Exception as error:  # a broken installation fails in many ways
        raise DeviceError(
            f"The GPU cannot run fastasc's kernels ({brief(error)}). "
            "Check that the installed CuPy matches the CUDA version that nvidia-smi shows."
        ) from error
    expected = job(CpuBackend(threads=1, fp32=True), *settings)
    for answer, right in zip(answers, expected, strict=True):
        if not np.linalg.norm(answer - right) <= _TOLERANCE * np.linalg.norm(right):
            raise DeviceError(
                f"The GPU, {gpu.description}, gives wrong{job.__name__.replace('_', ' ')} in a "
                "known-answer check. Use --device cpu, and please report this with the driver's "
                "version."
            )


def _noise(*shape: int) -> Floats:
    return np.random.default_rng(shape).normal(0, 0.25, shape).astype(np.float32)


def _clips(*bands: int) -> Clips:
    return Clips.packed(_noise(57, *bands), (31, 26))


def _small_network(link: Link = "softmax") -> Network:
    # Half the units are on and half off, by a margin that no rounding can cross.
    switches = np.array([4, -4] * 4, np.float32)
    layers = Layer(_noise(12, 8), switches), Layer(_noise(8, 3), _noise(3))
    return Network(_noise(4), _noise(4), 3, layers, (3,), link)


def _targets(dtype: np.dtype[np.generic]) -> Array:
    return np.array([[2], [0]] if dtype.kind == "i" else [[0, 0, 1], [1, 0, 0]], dtype)


def _copies(backend: Backend) -> list[Array]:
    frames = _clips(4).take([1, 0])
    return [backend.pack(replace(frames, values=backend.concatenate([frames.values])))]


def _moments(backend: Backend) -> list[Array]:
    return [backend.moments(_clips(4))]


def _silences(backend: Backend) -> list[Array]:
    silent = backend.silent_frames(_noise(57, 4), Gate(first_band=1, low=-0.25, high=0.25))
    return [np.isin(np.arange(57), silent) * 1.0]


def _resampled_audio(backend: Backend) -> list[Array]:
    return [backend.resample(_clips(), Polyphase(_noise(2, 6), down=3, lead=2)).values]


def _mel_frames(backend: Backend, n_fft: int) -> list[Array]:
    bank = MelBank(_noise(n_fft), n_fft // 2, np.abs(_noise(4, n_fft // 2 + 1)))
    return [backend.logmel(Clips.packed(_noise(3 * n_fft), (n_fft, 2 * n_fft)), bank).values]


def _cepstra(backend: Backend, layout: CepstrumLayout) -> list[Array]:
    return [backend.cepstra(_clips(layout.bands), layout)]


def _textures(backend: Backend, layout: TextureLayout) -> list[Array]:
    return [backend.texture(_clips(layout.bands), layout)]


def _degraded_frames(backend: Backend, bands: int) -> list[Array]:
    gains, noises, flicker = np.abs(_noise(3, 2, bands))
    wets, decays = np.full((2, 2), 0.5, np.float32)
    lengths, delays = np.array([[40, 26], [3, 0]])
    times = lengths, delays, lengths - delays
    changes = Degradations(*times, wets, decays, gains, noises, delays, flicker, gains[0])
    return [backend.degrade(_clips(bands), changes).values]


def _multiscale_rows(backend: Backend) -> list[Array]:
    return [MultiscaleLayout(8, 2).rows(_clips(8), backend.pool_frames, backend.contrasts).values]


def _loss_gradients(backend: Backend, link: Link, dtype: np.dtype[np.generic]) -> list[Array]:
    return [*backend.cross_entropy(_noise(2, 3), Objective(_targets(dtype), (3,), (1.0,), link))]


def _input_gradients(backend: Backend) -> list[Array]:
    perceptron = backend.perceptron(_small_network().layers, (), seed=0)
    logits = perceptron.forward(_noise(2, 12), dropout=(0.1, 0.0), step=0)
    perceptron.backward(_noise(2, 3))
    return [logits, perceptron.input_gradient()]


def _gradients(backend: Backend, link: Link, dtype: np.dtype[np.generic]) -> list[Array]:
    network = _small_network(link)
    trainer = backend.trainer(
        Training(
            network,
            _clips(4),
            _targets(dtype),
            head_weights=(1.0,),
            dropout=(0.1, 0.3),
            batch_size=32,
            momentum=0.9,
            weight_decay=0.01,
            frozen=0,
            seed=0,
            mixup=0.5,
            jitter=_noise(4),
        )
    )
    trainer.run(2, rate=0.01)
    return [trainer.network().layers[0].weights - network.layers[0].weights]


def _probabilities(
    backend: Backend, bands: int, context: int, widths: tuple[int, ...], link: Link
) -> list[Array]:
    layers = tuple(
        Layer(_noise(inputs, outputs) * (32 / inputs) ** 0.5, _noise(outputs))
        for inputs, outputs in pairwise((bands * context, *widths))
    )
    network = Network(_noise(bands), _noise(bands) + 4, context, layers, widths[-1:], link)
    classifier, frames = backend.classifier(network), _clips(bands)
    return [classifier.score(frames).confidence, classifier.activations(frames, 0)]


def _mixtures(backend: Backend, components: int) -> list[Array]:
    means = _noise(components, 4)
    start = Mixtures.one(np.full(components, 1 / components), means, np.ones_like(means))
    densities = backend.mixtures(start)
    learnt = densities.em(_clips(4), np.full(4, 1e-3), iterations=2)
    return [densities.score(_clips(4)).confidence, learnt.means, learnt.variances]
