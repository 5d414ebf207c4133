"""Callers' arrays on their way in and out. Those of other libraries cross by DLPack, uncopied."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import numpy as np

from fastasc.backend.cuda.probe import load_cupy
from fastasc.backend.values import Array
from fastasc.errors import InputError

_DLPACK_CUDA = 2, 13
"""Device memory and managed memory. Pinned memory is the host's."""
_ARRAY_API = "__dlpack__", "__array_namespace__"


def device_of(array: Array) -> Literal["cpu", "cuda"]:
    """Where an array lives."""
    if isinstance(array, np.ndarray):
        return "cpu"
    with _explained(array):
        if hasattr(array, "__dlpack_device__"):
            return "cuda" if array.__dlpack_device__()[0] in _DLPACK_CUDA else "cpu"
        return "cuda" if hasattr(array, "__cuda_array_interface__") else "cpu"


def adopt(array: Array) -> Array:
    """The same memory as a NumPy or CuPy array. A list becomes an array."""
    if isinstance(array, np.ndarray):
        if hasattr(array, "mask") and np.ma.is_masked(array):
            raise InputError("A masked array has gaps. Fill them first, with `.filled(value)`.")
        return np.asarray(array)
    if hasattr(array, "resolve_neg"):  # PyTorch exports a view that it negates lazily as it lies
        array = array.resolve_neg()
    library = np
    if device_of(array) == "cuda":
        library = load_cupy()
        if isinstance(array, library.ndarray):
            return array
    with _explained(array):
        return (
            library.from_dlpack(array) if hasattr(array, "__dlpack__") else library.asarray(array)
        )


def on_host(array: Array) -> Array:
    """An adopted array in NumPy, copied only if it is on a GPU."""
    return array if isinstance(array, np.ndarray) else array.get()


def as_float32(array: Array) -> Array:
    """An adopted array as the kernels read it, copied only if it is not so already."""
    misaligned = isinstance(array, np.ndarray) and not array.flags.aligned
    return array.astype(np.float32, order="C", copy=misaligned)


def of_kind(original: Array, result: Array) -> Array:
    """End a call on ``original``: its result, if any, as an array of the original's library.

    On a GPU, that library may reuse the original's memory as soon as the call returns. PyTorch's
    stream waits for ours when it takes a result. Any other case waits here.
    """
    if isinstance(original, (np.ndarray, type(result))):
        return result
    torch = sys.modules.get("torch")  # whose tensors name no namespace
    if torch and isinstance(original, torch.Tensor) and result is not None:
        return torch.from_dlpack(result)
    if device_of(original) == "cuda":
        cupy = sys.modules["cupy"]
        if not isinstance(original, cupy.ndarray):
            cupy.cuda.get_current_stream().synchronize()
    if result is not None and all(hasattr(original, name) for name in _ARRAY_API):
        return original.__array_namespace__().from_dlpack(result)
    return result


@contextmanager
def _explained(array: Array) -> Iterator[None]:
    try:
        yield
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"Cannot read this {type(array).__name__} as an array ({cause}). It must be a dense "
            "array on the CPU or a CUDA GPU, of float32 or another type that NumPy has, and "
            "neither require a gradient nor be traced."
        ) from error
