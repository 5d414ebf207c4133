"""Reads ``.npy`` files of frames × dims, which can stand in for audio."""

import math
import os
from collections.abc import Generator, Iterator
from pathlib import Path
from tokenize import TokenError
from typing import Any, BinaryIO

import numpy as np

from fastasc.backend.values import Array, Floats
from fastasc.data.files import InMemory, Sound
from fastasc.errors import InputError

NPY_ERRORS = (ValueError, EOFError, OverflowError, TypeError, SyntaxError, TokenError)
"""What NumPy raises on a damaged header."""
MOST_DIMS = 8192
_LARGEST_VALUE = 1e15
_NOT_WHOLE = "It is not a whole .npy file of numbers."


def shape_of(sound: Sound) -> tuple[int, int]:
    """The number of frames and of values in each, from the header alone."""
    if isinstance(sound, InMemory):
        frames, dims = sound.read().shape
        return frames, dims
    with sound.open("rb") as file:
        return _read_header(file)[0]


def frame_blocks(sound: Sound, *, dims: int, size: int) -> Iterator[Floats]:
    """A clip's frames as float32 blocks of ``size`` × ``dims``. The last may be shorter."""
    if isinstance(sound, InMemory):
        frames = sound.read()
        _require_dims(frames.shape, dims)
        blocks = (frames[start : start + size] for start in range(0, len(frames), size))
    else:
        blocks = _blocks_in_file(sound, dims, size)
    for number, stored in enumerate(blocks):
        with np.errstate(over="ignore"):
            block = np.ascontiguousarray(stored, np.float32)
        if not -_LARGEST_VALUE < block.min() <= block.max() < _LARGEST_VALUE:
            frame = number * size + np.abs(block).max(axis=1).argmax()  # both let a NaN win
            raise InputError(f"Frame {frame} holds a value that is NaN, infinite or far too large.")
        yield block


def _blocks_in_file(path: Path, dims: int, size: int) -> Generator[Array]:
    """They are read, not mapped: a map kills the process if its file is cut meanwhile."""
    with path.open("rb") as file:
        (frames, _), dtype, by_column = header = _read_header(file)
        _require_dims(header[0], dims)
        origin = file.tell()

        def read(first: int, count: int) -> Array:
            file.seek(origin + first * dtype.itemsize)
            if (
                file.readinto((values := np.empty(count, dtype)).view(np.uint8).data)
                < values.nbytes
            ):
                raise InputError("It was cut short while it was being read.")
            return values

        for start in range(0, frames, size):
            count = min(size, frames - start)
            if not by_column:
                yield read(start * dims, count * dims).reshape(count, dims)
            elif count == frames:
                yield read(0, count * dims).reshape(dims, count).T
            else:
                yield np.array([read(dim * frames + start, count) for dim in range(dims)]).T


def _read_header(file: BinaryIO) -> tuple[tuple[int, int], np.dtype[Any], bool]:
    """The shape, the type, and whether the values are in Fortran's order."""
    npy = np.lib.format
    try:
        is_first = npy.read_magic(file) == (1, 0)
        read = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
        shape, by_column, dtype = read(file)
    except NPY_ERRORS as error:
        raise InputError(_NOT_WHOLE) from error
    held = os.fstat(file.fileno()).st_size - file.tell()
    if dtype.hasobject or held < math.prod(shape) * dtype.itemsize:
        raise InputError(_NOT_WHOLE)
    if len(shape) == 1 and shape[0] <= MOST_DIMS:  # one vector; a longer one is a waveform
        shape = (1, *shape)
    if len(shape) != 2 or min(shape) < 1 or dtype.kind not in "fiu":
        raise InputError(f"It holds {dtype} of shape {shape}, not real numbers as frames × dims.")
    return (shape[0], shape[1]), dtype, by_column


def _require_dims(shape: tuple[int, int], dims: int) -> None:
    if shape[1] != dims:
        hint = " It may be transposed: save frames × dims." if shape[0] == dims else ""
        raise InputError(f"Its frames have {shape[1]} values, not {dims}.{hint}")
