"""Finds CuPy and a GPU that works, or says why there is none."""

from typing import Any

from fastasc.backend.protocol import Backend
from fastasc.errors import DeviceError


class NoGpuError(DeviceError):
    """There is none to use, as against one that is full or broken."""


def load_cupy() -> Any:
    try:
        import cupy
    except ImportError as error:
        missing = error.name == "cupy"
        cause = "is not installed" if missing else f"does not load ({brief(error)})"
        raise (NoGpuError if missing else DeviceError)(
            f"The GPU needs CuPy, which {cause}. Install fastasc's cuda12 or cuda13 extra, "
            "whichever matches the CUDA version that nvidia-smi shows."
        ) from None
    return cupy


def open_gpu(*, fp32: bool) -> Backend:
    """The caller's current GPU, once it has run a kernel rightly."""
    cuda = load_cupy().cuda
    try:
        device = cuda.runtime.getDevice()
    except cuda.runtime.CUDARuntimeError as error:
        raise NoGpuError(
            f"CuPy finds no NVIDIA GPU with a working driver ({error}). "
            "Check that nvidia-smi lists one."
        ) from None
    from fastasc.backend.cuda.cupy_runtime import CupyRuntime
    from fastasc.backend.cuda.known_answers import checked_backend

    return checked_backend(CupyRuntime(device), fp32)


def brief(error: Exception) -> str:
    return " ".join(str(error).split())[:200]
