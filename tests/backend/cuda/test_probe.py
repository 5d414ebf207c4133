"""A GPU is used only if it is there and computes rightly."""

import sys
from dataclasses import replace
from importlib.resources import files

import pytest

import fastasc.backend
from fastasc.backend import select_backend
from fastasc.backend.cepstra import CepstrumLayout
from fastasc.backend.cpu.backend import CpuBackend
from fastasc.backend.cuda.known_answers import checked_backend
from fastasc.backend.filters import Gate
from fastasc.backend.multiscale import Pool, Pools
from fastasc.backend.texture import TextureLayout
from fastasc.errors import DeviceError
from fastasc.frontend.filters import mel_bank, polyphase
from tests.backend.cases import (
    noise,
    random_clips,
    random_degradations,
    random_network,
    random_training,
)
from tests.backend.test_mixtures import random_mixtures
from tests.emulator.runtime import Emulator


@pytest.fixture
def no_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.delitem(sys.modules, "fastasc.backend.cuda.cupy_runtime", raising=False)


def test_asking_for_cuda_says_what_is_missing(no_cupy):
    with pytest.raises(DeviceError, match=r"CuPy, which is not installed.*cuda12 or cuda13"):
        select_backend("cuda")


@pytest.mark.filterwarnings("error")
def test_auto_takes_the_cpu_in_silence_where_there_is_no_gpu(no_cupy):
    assert isinstance(select_backend("auto"), CpuBackend)


class Full(Emulator):
    def empty(self, shape, dtype):
        raise DeviceError("The GPU is out of memory.")


@pytest.mark.emulated
@pytest.mark.parametrize(
    ("gpu", "cause"), [(Full(), "out of memory"), (Emulator(free_bytes=10**8), "nearly full")]
)
def test_auto_leaves_a_gpu_that_another_program_has_filled(gpu, cause, monkeypatch):
    monkeypatch.setattr(fastasc.backend, "open_gpu", lambda fp32: checked_backend(gpu, fp32))
    with pytest.warns(UserWarning, match=f"Using the CPU.*{cause}"):
        assert isinstance(select_backend("auto"), CpuBackend)


BANK = mel_bank(16_000, n_fft=64, win_length=31, hop_length=100, n_mels=5)
CALLS = {
    "copies": lambda backend: None,
    "moments": lambda backend: backend.moments(random_clips((3,), 5)),
    "silences": lambda backend: backend.silent_frames(noise(3, 5), Gate()),
    "resampled audio": lambda backend: backend.resample(random_clips((9,)), polyphase(3, 2)),
    "mel frames": lambda backend: backend.logmel(random_clips((9,)), BANK),
    "cepstra": lambda backend: backend.cepstra(random_clips((9,), 5), CepstrumLayout(5, 3)),
    "textures": lambda backend: backend.texture(random_clips((9,), 5), TextureLayout(5, 0, True)),
    "degraded frames": lambda backend: backend.degrade(*random_degradations((9,), 5)),
    "multiscale rows": lambda backend: backend.pool_frames(
        random_clips((9,), 5), Pools((Pool("mean", range(5)),))
    ),
    "loss gradients": lambda backend: backend.cross_entropy(
        noise(3, 4), random_training().objective
    ),
    "input gradients": lambda backend: backend.perceptron(random_network().layers, (), 0),
    "gradients": lambda backend: backend.trainer(random_training()),
    "probabilities": lambda backend: backend.classifier(random_network()),
    "mixtures": lambda backend: backend.mixtures(random_mixtures(classes=1, components=2, dims=5)),
}


class Faulty(Emulator):
    """One kernel sees 0 for one of its arguments."""

    def __init__(self, kernel, argument):
        super().__init__()
        self.fault = kernel, argument

    def _run(self, launch):
        arguments = tuple(
            value * 0 if (launch.kernel.name, parameter.name) == self.fault else value
            for parameter, value in zip(launch.kernel.parameters, launch.arguments, strict=True)
        )
        super()._run(replace(launch, arguments=arguments))


def kernels_run_by(calls, *, fp32=False):
    class Noting(Emulator):
        def _run(self, launch):
            names.add(launch.kernel.name)
            super()._run(launch)

    names = set()
    backend = checked_backend(Noting(), fp32)
    for call in calls:
        CALLS[call](backend)
    return names


@pytest.mark.emulated
def test_a_sound_gpu_passes_checks_that_run_every_kernel():
    names = kernels_run_by(CALLS, fp32=True)
    sources = [path.name for path in files("fastasc.kernels.cuda").iterdir()]
    assert {f"{name}.cu" for name in names} == {name for name in sources if name.endswith(".cu")}


@pytest.mark.emulated
def test_only_what_a_job_calls_is_checked():
    assert kernels_run_by(["mel frames"]) == {"pack", "logmel"}


@pytest.mark.emulated
@pytest.mark.parametrize(
    ("kernel", "argument", "result"),
    [
        ("pack", "starts", "copies"),
        ("moments", "lengths", "moments"),
        ("gate", "high", "silences"),
        ("resample", "lead", "resampled audio"),
        ("logmel", "hop", "mel frames"),
        ("backward", "dropout", "gradients"),
        ("normalise", "bands", "probabilities"),
        ("cepstra", "basis", "cepstra"),
        ("likelihoods", "scales", "mixtures"),
        ("expectation", "dims", "mixtures"),
        ("maximisation", "count", "mixtures"),
        ("cross_entropy", "rows", "loss gradients"),
        ("input_gradient", "depth", "input gradients"),
    ],
)
def test_a_gpu_that_computes_wrongly_is_refused(kernel, argument, result):
    with pytest.raises(DeviceError, match=f"gives wrong {result}"):
        CALLS[result](checked_backend(Faulty(kernel, argument), False))


@pytest.mark.emulated
def test_an_infinite_answer_is_a_wrong_one():
    class Overflowing(Emulator):
        def _run(self, launch):
            super()._run(launch)
            launch.arguments[-1][0, 0] = float("inf")

    with pytest.raises(DeviceError, match="gives wrong copies"):
        checked_backend(Overflowing(), False)


def test_a_gpu_that_cannot_compile_is_refused_with_the_cause():
    class Broken(Emulator):
        def launch(self, launch):
            raise OSError("libnvrtc.so.12: cannot open shared object file")

    with pytest.raises(DeviceError, match=r"cannot run fastasc's kernels \(libnvrtc"):
        checked_backend(Broken(), False)
