"""Devices: the seam that hides them, and the choice among them."""

import warnings
from numbers import Integral
from typing import Literal, get_args

from fastasc.backend.cpu.backend import CpuBackend
from fastasc.backend.cuda.probe import NoGpuError, open_gpu
from fastasc.backend.protocol import Backend
from fastasc.errors import DeviceError, InputError

Device = Literal["auto", "cpu", "cuda"]
Precision = Literal["auto", "fp32"]
_DEVICES, _PRECISIONS = get_args(Device), get_args(Precision)

MOST_THREADS = 1024
_LEAST_SPARE_BYTES = 2**29
"""What the passes of a job take, beside frames, which need not fit."""


def select_backend(
    device: Device = "auto", *, threads: int | None = None, precision: Precision = "auto"
) -> Backend:
    """Open a device. ``auto`` takes the GPU if it works and has room, and else the CPU."""
    for name, value, choices in ("device", device, _DEVICES), ("precision", precision, _PRECISIONS):
        if value not in choices:
            raise InputError(f"There is no {name} {value!r}: use {' or '.join(choices)}.")
    if threads is not None and not (isinstance(threads, Integral) and 1 <= threads <= MOST_THREADS):
        raise InputError(
            f"threads must be a whole number from 1 to {MOST_THREADS:,}, not {threads!r}."
        )

    if device == "cuda":
        return open_gpu(fp32=precision == "fp32")
    if device == "auto" and (gpu := _usable_gpu(fp32=precision == "fp32")):
        return gpu
    return CpuBackend(threads=threads, fp32=precision == "fp32")


def _usable_gpu(*, fp32: bool) -> Backend | None:
    try:
        gpu = open_gpu(fp32=fp32)
        if gpu.spare_bytes >= _LEAST_SPARE_BYTES:
            return gpu
        cause = f"The GPU, {gpu.description}, is nearly full."
    except NoGpuError:
        return None
    except DeviceError as error:
        cause = str(error)
    warnings.warn(f"Using the CPU. {cause}", stacklevel=1)
    return None
