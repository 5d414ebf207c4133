"""Plain interleaved samples: how they are laid out, and where they come from."""

from collections.abc import Callable
from dataclasses import dataclass

from fastasc.data.limits import HIGHEST_RATE, LOWEST_RATE, MOST_CHANNELS, require_count

type ReadInto = Callable[[memoryview], int]
"""Fills the bytes with the next samples and returns their number, which is less only at the end."""


@dataclass(frozen=True)
class Layout:
    sample_rate: int
    channels: int
    encoding: str
    """u8, s16, s24, s32, f32 or f64, little-endian."""
    frames: int
    """At most. A file may be cut short, or not know its length."""

    def __post_init__(self) -> None:
        require_count("Its sample rate", self.sample_rate, LOWEST_RATE, HIGHEST_RATE)
        require_count("Its number of channels", self.channels, 1, MOST_CHANNELS)

    @property
    def frame_bytes(self) -> int:
        return self.channels * int(self.encoding[1:]) // 8
