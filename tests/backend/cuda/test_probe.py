"""A GPU is used only if it is there and computes rightly."""

import sys
from dataclasses import replace
from importlib.resources import files

import pytest

from fastasc.backend import select_backend
from fastasc.backend.cpu.backend import CpuBackend
from fastasc.backend.cuda.backend import CudaBackend
from fastasc.backend.cuda.probe import check_known_answers
from fastasc.errors import DeviceError
from tests.emulator.runtime import Emulator


@pytest.fixture
def no_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.delitem(sys.modules, "fastasc.backend.cuda.cupy_runtime", raising=False)


def test_asking_for_cuda_says_what_is_missing(no_cupy):
    with pytest.raises(DeviceError, match=r"CuPy, which is not installed.*cuda12 or cuda13"):
        select_backend("cuda")


def test_auto_falls_back_to_the_cpu(no_cupy):
    assert isinstance(select_backend("auto"), CpuBackend)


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


@pytest.mark.emulated
@pytest.mark.parametrize("fp32", [False, True])
def test_a_sound_gpu_passes_with_every_kernel_and_kind_of_launch(fp32):
    class Noting(Emulator):
        def _run(self, launch):
            unused.discard(f"{launch.kernel.name}.cu")
            super()._run(launch)

    unused = {path.name for path in files("fastasc.kernels.cuda").iterdir()}
    check_known_answers(CudaBackend(gpu := Noting(), fp32))
    assert not [name for name in unused if name.endswith(".cu")]
    assert {"launch", "replay"} <= set(gpu.calls)


@pytest.mark.emulated
@pytest.mark.parametrize(
    ("kernel", "argument", "result"),
    [
        ("resample", "lead", "resampled audio"),
        ("logmel", "hop", "log-mel frames"),
        ("backward", "dropout", "gradients"),
        ("normalise", "bands", "probabilities"),
        ("cepstra", "basis", "cepstra"),
        ("likelihoods", "scales", "likelihoods"),
        ("expectation", "dims", "moments"),
        ("cross_entropy", "rows", "loss gradients"),
        ("input_gradient", "depth", "input gradients"),
    ],
)
def test_a_gpu_that_computes_wrongly_is_refused(kernel, argument, result):
    with pytest.raises(DeviceError, match=f"gives wrong {result}"):
        check_known_answers(CudaBackend(Faulty(kernel, argument)))


@pytest.mark.emulated
def test_an_infinite_answer_is_a_wrong_one():
    class Overflowing(Emulator):
        def _run(self, launch):
            super()._run(launch)
            if launch.kernel.name == "describe":
                launch.arguments[-1][0, 0] = float("inf")

    with pytest.raises(DeviceError, match="gives wrong textures"):
        check_known_answers(CudaBackend(Overflowing()))


def test_a_gpu_that_cannot_compile_is_refused_with_the_cause():
    class Broken(Emulator):
        def launch(self, launch):
            raise OSError("libnvrtc.so.12: cannot open shared object file")

    with pytest.raises(DeviceError, match=r"cannot run fastasc's kernels \(libnvrtc"):
        check_known_answers(CudaBackend(Broken()))
