"""Finding a GPU that works."""

from fastasc.backend.protocol import Backend
from fastasc.errors import DeviceError


def open_gpu(*, fp32: bool) -> Backend:
    raise DeviceError("The CUDA backend is not built yet.")
