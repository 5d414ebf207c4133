"""Checks of the numbers that users and model files supply."""

from numbers import Integral, Real

from fastasc.errors import InputError

LOWEST_RATE, HIGHEST_RATE = 1000, 1_000_000
"""Of an audio file, in hertz. Bat detectors record at up to 768,000."""
MOST_CHANNELS = 256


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
