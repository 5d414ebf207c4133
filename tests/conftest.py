"""The backends that the same tests run on, and a cache that is not the user's."""

import os
import signal
import sys

import pytest

from fastasc.backend import select_backend
from fastasc.backend.cpu.backend import CpuBackend, instruction_sets
from fastasc.backend.cuda.backend import CudaBackend
from fastasc.errors import DeviceError
from tests.backend.cpu.amx_model import STRICT_BOUNDS, load_only, modelled_kernels
from tests.emulator.runtime import Emulator

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or onnxruntime reports its use over the network

CUDA = [
    pytest.param("emulated", marks=pytest.mark.emulated),
    pytest.param("cuda", marks=pytest.mark.gpu),
]
BUILDS = list(instruction_sets())
if "avx512" not in BUILDS:
    BUILDS.append(pytest.param("modelled", marks=[pytest.mark.emulated, STRICT_BOUNDS]))

# A shell's background jobs ignore Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


class SkipWhatGpuHostsLack:
    """As the last finder, it sees only the modules that are not installed."""

    @staticmethod
    def find_spec(name, *_):
        importer = sys._getframe(1)
        while importer.f_globals["__name__"].startswith(("importlib", "_frozen_importlib")):
            importer = importer.f_back
        ours = importer.f_globals["__name__"].startswith(("tests.", "fastasc."))
        if ours and name in ("soundfile", "librosa", "onnxruntime", "distributed"):
            pytest.skip(f"{name} is not installed.", allow_module_level=True)


if os.environ.get("FASTASC_REQUIRE_GPU"):
    sys.meta_path.append(SkipWhatGpuHostsLack)


@pytest.fixture(scope="session", autouse=True)
def _temporary_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FASTASC_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("FASTASC_CACHE_MB", raising=False)
        yield


def open_backend(name, precision):
    if name == "emulated":
        return CudaBackend(Emulator(reverse=precision == "fp32"), fp32=precision == "fp32")
    try:
        return select_backend(name, precision=precision)
    except DeviceError as error:
        # A GPU that fails its check must not pass the tests by skipping them all.
        if os.environ.get("FASTASC_REQUIRE_GPU"):
            raise
        pytest.skip(str(error))


@pytest.fixture(params=["cpu", *CUDA])
def backend(request):
    return open_backend(request.param, "fp32")


@pytest.fixture(params=CUDA)
def bf16_backend(request):
    backend = open_backend(request.param, "auto")
    if backend.precision != "bf16":
        pytest.skip("This GPU has no bf16 tensor cores.")
    return backend


@pytest.fixture
def gpu_backend():
    return open_backend("cuda", "fp32")


@pytest.fixture(params=BUILDS)
def instruction_set(request, monkeypatch):
    """Each that this CPU can run, and AVX-512 on a model if it cannot."""
    if request.param != "modelled":
        return request.param
    load_only(modelled_kernels(), monkeypatch)
    return "avx512"


@pytest.fixture
def build(instruction_set):
    backend = CpuBackend(threads=3, fp32=True, instruction_set=instruction_set)
    assert backend.description == f"CPU ({instruction_set}, 3 threads, fp32)"
    return backend
