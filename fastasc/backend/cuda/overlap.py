"""A launch that starts while the one before it still runs: programmatic dependent launch.

It hides the gap between the short kernels of a step. CuPy cannot ask for it, so this one call
goes straight to the driver.
"""

import ctypes
import sys
from functools import cache

import numpy as np

from fastasc.backend.cuda.kernel import Launch
from fastasc.errors import DeviceError

FIRST_CAPABILITY = 90
_PROGRAMMATIC_STREAM_SERIALIZATION = 6


class _Attribute(ctypes.Structure):
    """``CUlaunchAttribute``."""

    _fields_ = (("id", ctypes.c_int), ("padding", ctypes.c_int), ("value", ctypes.c_int64 * 8))


class _Configuration(ctypes.Structure):
    """``CUlaunchConfig``."""

    _fields_ = (
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
        ("shared_bytes", ctypes.c_uint),
        ("stream", ctypes.c_void_p),
        ("attributes", ctypes.POINTER(_Attribute)),
        ("attribute_count", ctypes.c_uint),
    )


@cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def launch_overlapping(launch: Launch, function: int, stream: int) -> None:
    kernel = launch.kernel
    values = [
        (np.uint64(argument.data.ptr) if parameter.is_pointer else argument).tobytes()
        for parameter, argument in zip(kernel.parameters, launch.arguments, strict=True)
    ]
    configuration = _Configuration(
        grid=(launch.blocks, 1, 1),
        block=(kernel.threads, 1, 1),
        shared_bytes=kernel.shared_bytes,
        stream=stream,
        attributes=ctypes.pointer(_Attribute(id=_PROGRAMMATIC_STREAM_SERIALIZATION, value=(1,))),
        attribute_count=1,
    )
    pointers = (ctypes.c_char_p * len(values))(*values)
    if status := _driver().cuLaunchKernelEx(
        ctypes.byref(configuration), ctypes.c_void_p(function), pointers, None
    ):
        raise DeviceError(f"The CUDA driver refused to launch {kernel.name}: error {status}.")
