"""The runtime on a real GPU. No other module of the backend calls CuPy."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from itertools import repeat
from typing import Any

import cupy
import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastasc.backend.cuda.kernel import COMPILER_OPTIONS, Kernel, Launch
from fastasc.backend.cuda.runtime import Gpu
from fastasc.backend.values import Array
from fastasc.errors import DeviceError, InputError

_OUT_OF_MEMORY = 2
"""The status of the driver and of the runtime alike."""
_CUDA_ERRORS = cupy.cuda.driver.CUDADriverError, cupy.cuda.runtime.CUDARuntimeError


@dataclass(frozen=True)
class CupyRuntime:
    device: int
    stream: Any = None
    """None follows the caller's current stream."""

    @property
    def gpu(self) -> Gpu:
        return _describe(self.device)

    @contextmanager
    def active(self) -> Iterator[None]:
        try:
            with cupy.cuda.Device(self.device), self.stream or nullcontext():
                yield
        except (cupy.cuda.memory.OutOfMemoryError, *_CUDA_ERRORS) as error:
            if getattr(error, "status", _OUT_OF_MEMORY) != _OUT_OF_MEMORY:
                raise
            raise DeviceError(
                f"The GPU ({self.gpu.name}) is out of memory. Close other programs that use "
                f"it, or choose a smaller batch or network, or use the CPU. CuPy says: {error}"
            ) from None

    def fork(self) -> "CupyRuntime":
        return CupyRuntime(self.device, cupy.cuda.Stream(non_blocking=True))

    def free_bytes(self) -> int:
        pool = cupy.get_default_memory_pool()
        free = cupy.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
        return int(min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free)

    def owns(self, array: Array) -> bool:
        if not isinstance(array, cupy.ndarray):
            return False
        if array.device.id != self.device:
            raise InputError(
                f"The array is on GPU {array.device.id}, but the current GPU is {self.device}. "
                "Make the call inside `with array.device:`."
            )
        return True

    def address(self, array: Array) -> int:
        return int(array.data.ptr)

    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
        return cupy.empty(shape, dtype)

    def clear(self, array: Array) -> None:
        array.data.memset_async(0, array.nbytes)

    def write(self, target: Array, source: NDArray[Any]) -> None:
        target.set(source)

    def copy(self, target: Array, source: Array) -> None:
        target.data.copy_from_device_async(source.data, source.nbytes)

    def read(self, array: Array) -> NDArray[Any]:
        return np.asarray(array.get())

    def launch(self, launch: Launch) -> None:
        kernel = launch.kernel
        _compile(kernel, self.device)(
            (launch.blocks,), (kernel.threads,), launch.arguments, shared_mem=kernel.shared_bytes
        )

    def record(self, launches: Sequence[Launch]) -> Callable[[], None]:
        kernels = {launch.kernel for launch in launches}
        with ThreadPoolExecutor() as threads:  # nothing may compile while the stream records
            list(threads.map(_compile, kernels, repeat(self.device)))
        self.stream.begin_capture()
        try:
            for launch in launches:
                self.launch(launch)
        finally:
            graph = self.stream.end_capture()
        return _Replay(graph, launches)

    def wait(self) -> None:
        cupy.cuda.get_current_stream().synchronize()


@dataclass(frozen=True)
class _Replay:
    graph: Any
    launches: Sequence[Launch]
    """They own the memory that the graph points to."""

    def __call__(self) -> None:
        self.graph.launch()


@cache
def _describe(device: int) -> Gpu:
    properties = cupy.cuda.runtime.getDeviceProperties(device)
    return Gpu(
        name=properties["name"].decode(),
        capability=10 * properties["major"] + properties["minor"],
        processors=properties["multiProcessorCount"],
        shared_bytes=properties["sharedMemPerBlockOptin"],
    )


@cache
def _compile(kernel: Kernel, device: int) -> Any:
    with cupy.cuda.Device(device):
        compiled = cupy.RawKernel(kernel.source, kernel.name, options=COMPILER_OPTIONS)
        compiled.max_dynamic_shared_size_bytes = kernel.shared_bytes
    return compiled
