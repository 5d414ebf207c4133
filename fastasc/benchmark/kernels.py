"""How fast the kernels run on a device."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from fastasc.backend import Device, Precision, select_backend
from fastasc.backend.protocol import Backend
from fastasc.benchmark import workloads
from fastasc.benchmark.timing import Rate, Work, time_side_by_side
from fastasc.errors import InputError

_CLIPS = 32
_BATCH_SIZES = (100, 256, 4096)
_FRAMES_PER_RUN = 32 * 1024


@dataclass(frozen=True)
class Measurement:
    kernel: str
    case: str
    unit: str
    rate: Rate
    """In units a second."""


@dataclass(frozen=True)
class Benchmark:
    device: str
    measurements: tuple[Measurement, ...]


def _resample(backend: Backend) -> dict[str, Work]:
    audio = workloads.random_audio(_CLIPS, workloads.SOURCE_RATE)
    return {"44.1 to 16 kHz": workloads.resampling(backend, audio)}


def _logmel(backend: Backend) -> dict[str, Work]:
    audio = workloads.random_audio(_CLIPS, workloads.SAMPLE_RATE)
    return {"FFT of 1,024, 40 bands": workloads.logmel(backend, audio)}


def _train(backend: Backend) -> dict[str, Work]:
    job = partial(workloads.random_training, _CLIPS)
    return {
        f"batch {size:,}": workloads.training(backend, job(size), _FRAMES_PER_RUN // size)
        for size in _BATCH_SIZES
    }


def _predict(backend: Backend) -> dict[str, Work]:
    job = workloads.random_training(_CLIPS, batch_size=1)
    return {"frames to clip scores": workloads.inference(backend, job.network, job.frames)}


KERNELS: dict[str, tuple[Callable[[Backend], dict[str, Work]], str]] = {
    "resample": (_resample, "seconds of audio"),
    "logmel": (_logmel, "seconds of audio"),
    "train": (_train, "frames"),
    "predict": (_predict, "frames"),
}


def bench(
    *kernels: str,
    device: Device = "auto",
    threads: int | None = None,
    precision: Precision = "auto",
) -> Benchmark:
    """Time the named kernels, or all, with Xu's front end and network on 32 random clips of 30 s.

    The data is already in the device's memory, and the time includes waiting for the result.
    """
    for kernel in kernels:
        if kernel not in KERNELS:
            raise InputError(f"There is no kernel {kernel!r}: choose from {', '.join(KERNELS)}.")
    backend = select_backend(device, threads=threads, precision=precision)
    measurements = []
    for kernel in dict.fromkeys(kernels or KERNELS):
        cases, unit = KERNELS[kernel]
        for case, rate in time_side_by_side(cases(backend), rounds=3).items():
            measurements.append(Measurement(kernel, case, unit, rate))
    return Benchmark(backend.description, tuple(measurements))
