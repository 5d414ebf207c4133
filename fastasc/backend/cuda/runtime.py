"""All that the CUDA backend asks of a GPU: allocate, copy, launch, record and replay.

CuPy provides it in use, and an emulator in the tests.
"""

from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

from numpy.typing import DTypeLike, NDArray

from fastasc.backend.cuda.kernel import Launch
from fastasc.backend.values import Array


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: int
    """90 for sm_90."""
    processors: int
    shared_bytes: int
    """The most shared memory that a block can have."""


class Runtime(Hashable, Protocol):
    """One stream of one GPU. Work is queued in order; only ``read`` and ``wait`` block."""

    @property
    def gpu(self) -> Gpu: ...

    def active(self) -> AbstractContextManager[None]:
        """The context that the other calls need. It reports a full GPU as a DeviceError."""

    def fork(self) -> "Runtime":
        """The same GPU with a new stream, which can record."""

    def free_bytes(self) -> int: ...

    def owns(self, array: Array) -> bool: ...

    def address(self, array: Array) -> int: ...

    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Array: ...

    def clear(self, array: Array) -> None: ...

    def write(self, target: Array, source: NDArray[Any]) -> None: ...

    def copy(self, target: Array, source: Array) -> None:
        """From one contiguous array on the GPU to another of its shape and type."""

    def read(self, array: Array) -> NDArray[Any]: ...

    def launch(self, launch: Launch) -> None: ...

    def record(self, launches: Sequence[Launch]) -> Callable[[], None]:
        """A function that queues all the launches as one graph. It keeps their arrays alive."""

    def wait(self) -> None: ...


def zeros(runtime: Runtime, shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
    array = runtime.empty(shape, dtype)
    runtime.clear(array)
    return array


def on_device(runtime: Runtime, array: Array) -> Array:
    """The array itself if it is already there, or else a copy."""
    if runtime.owns(array):
        return array
    copy = runtime.empty(array.shape, array.dtype)
    runtime.write(copy, array)
    return copy
