"""Opens the GPU, but only once it has given the CPU's answer to a small job."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from fastasc.backend.cepstra import CepstrumLayout
from fastasc.backend.cpu.backend import CpuBackend
from fastasc.backend.filters import MelBank, Polyphase
from fastasc.backend.mixture import Mixtures
from fastasc.backend.protocol import Backend
from fastasc.backend.texture import TextureLayout
from fastasc.backend.training import Objective, Training
from fastasc.backend.values import Clips, Floats, Layer, Network
from fastasc.errors import DeviceError

_TOLERANCE = 0.05
"""As a share of a result's norm. bf16 stays well inside it, and a broken kernel far outside."""


def load_cupy() -> Any:
    try:
        import cupy
    except ImportError as error:
        cause = "is not installed" if error.name == "cupy" else f"does not load ({_brief(error)})"
        raise DeviceError(
            f"The GPU needs CuPy, which {cause}. Install fastasc's cuda12 or cuda13 extra, "
            "whichever matches the CUDA version that nvidia-smi shows."
        ) from None
    return cupy


def open_gpu(*, fp32: bool) -> Backend:
    """The caller's current GPU, or a DeviceError that says why it cannot be used."""
    load_cupy()
    from fastasc.backend.cuda.backend import CudaBackend
    from fastasc.backend.cuda.cupy_runtime import CupyRuntime

    backend = CudaBackend(CupyRuntime.current(), fp32)
    check_known_answers(backend)
    return backend


@cache
def check_known_answers(backend: Backend) -> None:
    expected = _small_job(CpuBackend(threads=1, fp32=True))
    try:
        answers = _small_job(backend)
    except DeviceError:
        raise
    except Exception as error:  # a broken installation fails at its first kernel, in many ways
        raise DeviceError(
            f"The GPU cannot run fastasc's kernels ({_brief(error)}). "
            "Check that the installed CuPy matches the CUDA version that nvidia-smi shows."
        ) from error
    for (name, right), answer in zip(expected.items(), answers.values(), strict=True):
        if not np.linalg.norm(answer - right) <= _TOLERANCE * np.linalg.norm(right):
            raise DeviceError(
                f"The GPU, {backend.description}, gives wrong {name} in a known-answer check. "
                "Use the CPU, and please report this with the driver's version."
            )


def _small_job(backend: Backend) -> dict[str, Floats]:
    """From samples to scores, and a step of ``fastasc.ops``: through every kernel."""
    rng = np.random.default_rng(0)

    def noise(*shape: int) -> Floats:
        return rng.normal(0, 0.25, shape).astype(np.float32)

    samples = Clips.packed(noise(900), (500, 400))
    resampled = backend.resample(samples, Polyphase(noise(2, 6), down=3, lead=2))
    frames = backend.logmel(resampled, MelBank(noise(32), 16, np.abs(noise(4, 17))))

    # Half the units are on and half off, by a margin that no rounding can cross.
    switches = np.array([4, -4] * 4, np.float32)
    layers = Layer(noise(12, 8), switches), Layer(noise(8, 3), noise(3))
    network = Network(noise(4), noise(4), 3, layers, heads=(3,))
    targets = np.array([[2], [0]], np.int32)
    trainer = backend.trainer(
        Training(
            network,
            frames,
            targets=targets,
            head_weights=(1.0,),
            dropout=(0.1, 0.3),
            batch_size=32,
            momentum=0.9,
            weight_decay=0.01,
            frozen=0,
            seed=0,
            mixup=0.5,
            jitter=noise(4),
        )
    )
    trainer.run(2, rate=0.01)
    trained = trainer.network().layers
    classifier = backend.classifier(replace(network, layers=trained))
    halves, variances = np.full((1, 2), 0.5, np.float32), np.ones((1, 2, 4), np.float32)
    mixture = backend.mixtures(Mixtures(halves, noise(1, 2, 4), variances))
    perceptron = backend.perceptron(layers, (), seed=0)
    logits = perceptron.forward(noise(2, 12), dropout=(0.1, 0.0), step=0)
    _, deltas = backend.cross_entropy(logits, Objective(targets, (3,), (1.0,)))
    perceptron.backward(deltas)
    answers = {
        "resampled audio": resampled.values,
        "log-mel frames": frames.values,
        "textures": backend.texture(frames, TextureLayout(4)),
        "cepstra": backend.cepstra(frames, CepstrumLayout(4, 3)),
        "gradients": trained[0].weights - layers[0].weights,
        "probabilities": classifier.score(frames).confidence,
        "logits": classifier.activations(frames, 1),
        "likelihoods": mixture.score(frames).confidence,
        "moments": mixture.moments(frames).squares,
        "loss gradients": deltas,
        "input gradients": perceptron.input_gradient(),
    }
    return {name: backend.to_host(answer) for name, answer in answers.items()}


def _brief(error: Exception) -> str:
    return " ".join(str(error).split())[:200]
