"""Devices: the seam that hides them, and the choice among them."""

from numbers import Integral
from typing import Literal, get_args

from fastasc.backend.protocol import Backend
from fastasc.errors import DeviceError, InputError

Device = Literal["auto", "cpu", "cuda"]
Precision = Literal["auto", "fp32"]


def select_backend(
    device: Device = "auto", *, threads: int | None = None, precision: Precision = "auto"
) -> Backend:
    """Open a device. ``auto`` takes the GPU if it passes a known-answer check, else the CPU."""
    for name, value, choices in (("device", device, Device), ("precision", precision, Precision)):
        if value not in get_args(choices):
            raise InputError(f"There is no {name} {value!r}: use {' or '.join(get_args(choices))}.")
    if threads is not None and not (isinstance(threads, Integral) and threads >= 1):
        raise InputError(f"threads must be a whole number of at least 1, not {threads!r}.")

    if device != "cpu":
        from fastasc.backend.cuda.probe import open_gpu

        try:
            return open_gpu(fp32=precision == "fp32")
        except DeviceError:
            if device == "cuda":
                raise

    from fastasc.backend.cpu.backend import CpuBackend

    return CpuBackend(threads=threads, fp32=precision == "fp32")
