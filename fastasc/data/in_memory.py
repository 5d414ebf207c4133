"""Checks the arrays and labels that a caller gives in place of files."""

import os
from collections.abc import Iterable
from typing import Any

from fastasc.backend.arrays import adopt, on_host
from fastasc.backend.values import Array
from fastasc.data.files import InMemory
from fastasc.data.labels import as_label
from fastasc.data.limits import HIGHEST_RATE, LOWEST_RATE, int_if_whole, require_count, require_type
from fastasc.errors import InputError

_USUAL_CHANNELS = 8


def sounds_of(arrays: Iterable[Array], sample_rate: float | None) -> list[InMemory]:
    """Shapes and types are checked here, and the values when they are read, as a file's are."""
    require_type("The clips", arrays, Iterable, "a list of arrays")
    if sample_rate is not None:
        require_count("sample_rate", int_if_whole(sample_rate), LOWEST_RATE, HIGHEST_RATE)
        sample_rate = int(sample_rate)
    shape = tuple(getattr(arrays, "shape", ()))
    if sample_rate and len(shape) == 2 and shape[1] <= _USUAL_CHANNELS:
        raise InputError(
            f"An array of shape {shape} looks like one clip's samples × channels. "
            "Give clips × samples, or a list of mono waveforms."
        )
    sounds = []
    for index, array in enumerate(arrays):
        try:
            sounds.append(InMemory(index, _checked(array, sample_rate), sample_rate))
        except InputError as error:
            raise InputError(f"clip {index}: {error}") from error
    return sounds


def column_of(name: str, values: Any, clips: int) -> list[Any]:
    """A plain Python value for each clip."""
    values = [None] * clips if values is None else _plain(values)
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise InputError(f"{name} must have an entry for each clip, not be {values!r}.")
    column = [None if _is_gap(value) else int_if_whole(_plain(value)) for value in values]
    if len(column) != clips:
        raise InputError(f"There are {clips:,} clips but {len(column):,} {name}. Give one a clip.")
    return column


def _is_gap(value: object) -> bool:
    """NumPy and pandas hold None as NaN or NA."""
    return not isinstance(value, str) and str(value) in ("nan", "<NA>")


def as_text(name: str, index: int, value: object) -> str:
    """As in a manifest, a number is the text that spells it."""
    value = value.decode(errors="replace") if isinstance(value, bytes) else value
    if not isinstance(value, str | int) or not (text := as_label(str(value))):
        raise InputError(f"clip {index}: Its {name} must be text or a whole number, not {value!r}.")
    return text


def _checked(array: Array, sample_rate: int | None) -> Array:
    if isinstance(array, str | os.PathLike):
        raise InputError("It is a path among arrays. Give only paths, or only arrays.")
    array = adopt(array)
    if not array.ndim:
        raise InputError(f"It is {array.item()!r}, not an array. Put even one clip in a list.")
    if sample_rate is None and (array.ndim != 2 or array.dtype.kind not in "fiu"):
        raise InputError(
            f"It holds {array.dtype} of shape {array.shape}, not real numbers as frames × dims. "
            "If it is a waveform, give its sample_rate."
        )
    if sample_rate is not None and (array.ndim != 1 or array.dtype.kind != "f"):
        raise InputError(
            f"It holds {array.dtype} of shape {array.shape}, not a mono waveform of floats. "
            "Average any channels, and divide integers by their full scale, such as 32768."
        )
    return on_host(array)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value
