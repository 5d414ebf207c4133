"""NVRTC builds every kernel for every architecture, with no spills. It needs no driver."""

import ctypes
import re
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest

from fastasc.backend.cepstra import CepstrumLayout
from fastasc.backend.cuda import tiles
from fastasc.backend.cuda.backend import CudaBackend
from fastasc.backend.cuda.kernel import COMPILER_OPTIONS
from fastasc.backend.cuda.runtime import Gpu
from fastasc.backend.filters import Gate
from fastasc.backend.multiscale import MultiscaleLayout
from fastasc.backend.texture import TextureLayout
from fastasc.benchmark.workloads import XU
from fastasc.frontend.filters import mel_bank, polyphase
from tests.backend.cases import (
    noise,
    random_clips,
    random_degradations,
    random_network,
    random_training,
    soft_training,
)
from tests.backend.cuda.forcing import force_tiles
from tests.backend.test_mixtures import random_mixtures
from tests.emulator.runtime import Emulator

SHARED_KILOBYTES = {75: 64, 80: 163, 90: 227, 120: 99}
ADDED_BY_CUPY = ("-ftz=true", "--device-as-default-execution-space")
REPORTING = ("--ptxas-options=-v", "--no-cache")


class Collector(Emulator):
    """Notes the kernels that the backend asks for, and runs none."""

    def __init__(self, gpu):
        super().__init__(gpu)
        self.kernels = set()

    def launch(self, launch):
        self.kernels.add(launch.kernel)

    def record(self, launches):
        self.kernels.update(launch.kernel for launch in launches)


def kernels_for(gpu, fp32, monkeypatch):
    backend = CudaBackend(Collector(gpu), fp32)
    for size in range(len(tiles.LAYER_TILES)):
        force_tiles(size, monkeypatch)
        backend.trainer(random_training())
        perceptron = backend.perceptron(random_network().layers, (), 0)
        perceptron.forward(noise(3, 15), (0, 0), 0)
        perceptron.input_gradient()
        backend.classifier(random_network(hidden=(600,))).score(random_clips((3,), 5))
    backend.cross_entropy(noise(3, 4), random_training().objective)
    backend.cross_entropy(noise(3, 4), soft_training("softmax").objective)
    backend.trainer(soft_training("sigmoid"))
    backend.classifier(random_network(link="sigmoid")).score(random_clips((3,), 5))
    backend.stack(random_clips((3,), 5), random_network())
    backend.classifier(random_network()).score(random_clips((3,), 5))
    backend.classifier(random_network()).activations(random_clips((3,), 5), 0)
    backend.texture(random_clips((9,), 60), TextureLayout(60, dynamics=True))
    backend.pack(backend.hold(random_clips((3,), 5)))
    backend.moments(random_clips((3,), 5))
    backend.silent_frames(noise(3, 5), Gate())
    MultiscaleLayout(8, 2).rows(random_clips((9,), 8), backend.pool_frames, backend.contrasts)
    backend.cepstra(random_clips((9,), 40), CepstrumLayout(40, 20))
    backend.degrade(*random_degradations((9,), 60))
    densities = backend.mixtures(random_mixtures(classes=1, components=16, dims=5))
    densities.score(random_clips((3,), 5))
    densities.em(random_clips((3,), 5), np.ones(5), 1)
    backend.resample(random_clips((9,)), polyphase(3, 2))
    backend.logmel(random_clips((9,)), XU.bank)
    odd = mel_bank(16_000, n_fft=315, win_length=315, hop_length=99, n_mels=4)
    backend.logmel(random_clips((9,)), odd)
    return backend.runtime.kernels


@cache
def nvrtc():
    package = pytest.importorskip("nvidia.cuda_nvrtc")
    folder = Path(package.__path__[0]) / "lib"
    ctypes.CDLL(str(min(folder.glob("libnvrtc-builtins.so.*"))))
    return ctypes.CDLL(str(folder / "libnvrtc.so.12"))


def compiler_report(kernel, capability):
    options = (*COMPILER_OPTIONS, *ADDED_BY_CUPY, f"-arch=sm_{capability}", *REPORTING)
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    nvrtc().nvrtcCreateProgram(ctypes.byref(program), kernel.source.encode(), None, 0, None, None)
    encoded = (ctypes.c_char_p * len(options))(*map(str.encode, options))
    status = nvrtc().nvrtcCompileProgram(program, len(options), encoded)
    nvrtc().nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value)
    nvrtc().nvrtcGetProgramLog(program, log)
    nvrtc().nvrtcDestroyProgram(ctypes.byref(program))
    assert status == 0, log.value.decode()
    return log.value.decode()


@pytest.mark.parametrize("capability", SHARED_KILOBYTES)
def test_every_kernel_compiles_without_spills(capability, monkeypatch):
    nvrtc()
    gpu = Gpu("Any", capability, 80, 1024 * SHARED_KILOBYTES[capability])
    kernels = list(kernels_for(gpu, False, monkeypatch) | kernels_for(gpu, True, monkeypatch))
    sources = {path.name for path in files("fastasc.kernels.cuda").iterdir()}
    missed = {name for name in sources if name.endswith(".cu")} - {f"{k.name}.cu" for k in kernels}
    assert missed == set()

    with ThreadPoolExecutor(4) as threads:
        reports = threads.map(compiler_report, kernels, [capability] * len(kernels))
    for kernel, report in zip(kernels, reports, strict=True):
        usage = re.findall(r"(\d+) bytes (?:stack frame|spill stores|spill loads)", report)
        assert set(usage) == {"0"}, (kernel.settings, report)
        assert kernel.shared_bytes <= gpu.shared_bytes
