"""Reads and writes ``.npy`` files of frames × dims, which can stand in for audio."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.values import Floats
from fastasc.data.files import InMemory, Sound
from fastasc.data.outputs import drafting, write_at
from fastasc.errors import InputError

NPY_ERRORS = (ValueError, EOFError, OverflowError, TypeError, SyntaxError, TokenError)
"""What NumPy raises on a damaged header."""
MOST_DIMS = 8192
_LARGEST_VALUE = 1e15


def open_frames(sound: Sound) -> NDArray[Any]:
    """Map the file into memory, having read only its header."""
    if isinstance(sound, InMemory):
        return np.asarray(sound.read())
    try:
        frames: NDArray[Any] = np.lib.format.open_memmap(sound, mode="r")
    except NPY_ERRORS as error:
        raise InputError("It is not a whole .npy file of numbers.") from error
    if frames.ndim == 1 and len(frames) <= MOST_DIMS:  # one vector; a longer one is a waveform
        frames = frames[None]
    if frames.ndim != 2 or not frames.size or frames.dtype.kind not in "fiu":
        raise InputError(
            f"It holds {frames.dtype} of shape {frames.shape}, not real numbers as frames × dims."
        )
    return frames


def frame_blocks(sound: Sound, *, dims: int, size: int) -> Iterator[Floats]:
    """The file's frames, ``size`` at a time."""
    frames = open_frames(sound)
    if frames.shape[1] != dims:
        hint = " It may be transposed: save frames × dims." if len(frames) == dims else ""
        raise InputError(f"Its frames have {frames.shape[1]} values, not {dims}.{hint}")
    for start in range(0, len(frames), size):
        with np.errstate(over="ignore"):
            block = np.array(frames[start : start + size], np.float32, order="C")
        if not -_LARGEST_VALUE < block.min() <= block.max() < _LARGEST_VALUE:
            frame = start + np.abs(block).max(axis=1).argmax()  # both let a NaN win
            raise InputError(f"Frame {frame} holds a value that is NaN, infinite or far too large.")
        yield block


def write_frames(path: Path, blocks: Iterable[Floats], *, dims: int) -> None:
    """Write the blocks as one array, without holding them all."""
    blocks = iter(blocks)
    first = next(blocks, np.empty((0, dims), np.float32))
    with drafting(path) as file:
        end, rows = write_at(file, _header(len(first), dims) + first.tobytes(), 0), len(first)
        for block in blocks:
            end, rows = write_at(file, block.tobytes(), end), rows + len(block)
        if rows > len(first):  # the format leaves room for the first axis to grow
            write_at(file, _header(rows, dims), 0)


@lru_cache(maxsize=64)
def _header(rows: int, dims: int) -> bytes:
    header = {"descr": np.dtype(np.float32).str, "fortran_order": False, "shape": (rows, dims)}
    np.lib.format.write_array_header_1_0(file := BytesIO(), header)
    return file.getvalue()
