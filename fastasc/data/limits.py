"""Checks of the values that users and model files supply."""

import sys
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

from fastasc.errors import InputError

LOWEST_RATE, HIGHEST_RATE = 1000, 1_000_000
"""Of an audio file, in hertz. Bat detectors record at up to 768,000."""
MOST_CHANNELS = 256
LARGEST_SAMPLE = 1e12
"""Above this the power spectrum could overflow float32."""


def require_count(name: str, value: Any, least: int, most: int) -> None:
    is_whole = isinstance(value, (int, Integral))  # int first, as the other is slow to ask
    if isinstance(value, bool) or not is_whole or not least <= value <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most}, not {value!r}.")


def require_number(name: str, value: Any, least: float, below: float) -> None:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    overflows = isinstance(value, int) and abs(value) > sys.float_info.max
    if not is_number or overflows or not least <= float(value) < below:
        raise InputError(f"{name} must be at least {least:g} and below {below:g}, not {value!r}.")


def require_seed(seed: object, name: str = "seed") -> None:
    require_count(name, seed, 0, 2**63 - 1)


def require_type(name: str, value: object, kind: Any, wanted: str) -> None:
    if not isinstance(value, kind):
        raise InputError(f"{name} must be {wanted}, not a value of type {type(value).__name__}.")


def as_list(given: Any) -> list[Any]:
    """One thing stands for a list of it, and None for an empty one."""
    if isinstance(given, Iterable) and not isinstance(given, str | bytes):
        return [*given]
    return [] if given is None else [given]


def int_if_whole(value: Any) -> Any:
    """2.0 is 2, as tables of numbers often hold it."""
    is_whole = isinstance(value, Real) and not isinstance(value, int) and float(value).is_integer()
    return int(value) if is_whole else value
