"""How fast the kernels run on a device, and how near that is to the most that it can do."""

from dataclasses import dataclass

from fastasc.backend import Device, Precision, select_backend
from fastasc.benchmark.timing import Rate, time_side_by_side
from fastasc.errors import InputError

KERNELS = ("resample", "logmel", "mfcc", "texture", "train", "predict", "gmm")
_ROUNDS = 3


@dataclass(frozen=True)
class Measurement:
    kernel: str
    case: str
    unit: str
    rate: Rate
    """In units a second."""
    ceiling: str
    """The one that would stop a perfect kernel first."""
    share: float
    """Of that ceiling. Products with zeros count though they are skipped, so it may pass 1."""


@dataclass(frozen=True)
class Benchmark:
    device: str
    measurements: tuple[Measurement, ...]
    ceilings: dict[str, Rate]
    """Operations a second for the products, and bytes a second for the memory."""


def bench(
    *kernels: str,
    device: Device = "auto",
    threads: int | None = None,
    precision: Precision = "auto",
) -> Benchmark:
    """Check and time the named kernels, or all, on 32 random clips of 30 s.

    The data is already in the device's memory, and the time includes waiting for the result.
    A wrong result raises a DeviceError.
    """
    from fastasc.benchmark import cases, ceilings

    for kernel in kernels:
        if kernel not in KERNELS:
            raise InputError(f"There is no kernel {kernel!r}: choose from {', '.join(KERNELS)}.")
    backend = select_backend(device, threads=threads, precision=precision)
    chosen: dict[cases.Case, str] = {
        case: kernel
        for kernel in dict.fromkeys(kernels or KERNELS)
        for case in getattr(cases, kernel)(backend)
    }
    with ceilings.ceilings(backend, threads) as limits:
        works = limits | {case: case.work for case in chosen}
        for work in works.values():
            work.run()
        rates = time_side_by_side(works, rounds=_ROUNDS)

    measurements = []
    for case, kernel in chosen.items():
        products = ceilings.FP16 if case.bf16 and ceilings.FP16 in limits else ceilings.FP32
        share, ceiling = max(
            (rates[case].median * cost / rates[ceiling].median, ceiling)
            for ceiling, cost in ((products, case.operations), (ceilings.MEMORY, case.traffic))
        )
        measurements.append(Measurement(kernel, case.name, case.unit, rates[case], ceiling, share))
    return Benchmark(backend.description, tuple(measurements), {c: rates[c] for c in limits})
