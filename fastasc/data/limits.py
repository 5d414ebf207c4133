"""Checks of the numbers that users and model files supply."""

from numbers import Integral, Real
from typing import Any

from fastasc.errors import InputError

LOWEST_RATE, HIGHEST_RATE = 1000, 1_000_000
"""Of an audio file, in hertz. Bat detectors record at up to 768,000."""
MOST_CHANNELS = 256
LARGEST_SAMPLE = 1e12
"""Above this the power spectrum could overflow float32."""


def require_count(name: str, value: object, least: int, most: int) -> None:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        raise InputError(f"{name} must be a whole number from {least} to {most}, not {value!r}.")


def require_number(name: str, value: object, least: float, below: float) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not least <= float(value) < below:
        raise InputError(f"{name} must be at least {least:g} and below {below:g}, not {value!r}.")


def int_if_whole(value: Any) -> Any:
    """2.0 is 2, as tables of numbers often hold it."""
    is_whole = isinstance(value, Real) and not isinstance(value, int) and float(value).is_integer()
    return int(value) if is_whole else value
