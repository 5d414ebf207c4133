"""The settings of a corpus."""

from __future__ import annotations  # numpy.random is slow to import

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from fastasc.augment.takes import SHORTEST_SECONDS
from fastasc.data.limits import require_count, require_number, require_seed
from fastasc.errors import InputError

_SLOWEST, _FASTEST = 0.5, 2


@dataclass(frozen=True)
class Design:
    seconds: float
    speeds: tuple[float, ...]
    """Each makes a class of every class. The first is 1."""
    sample_rate: int
    seed: int

    def __post_init__(self) -> None:
        require_number("seconds", self.seconds, SHORTEST_SECONDS, 100_000)
        require_count("sample_rate", self.sample_rate, 8000, 192_000)
        require_seed(self.seed)
        for speed in self.speeds:
            if not (isinstance(speed, Real) and _SLOWEST <= speed <= _FASTEST):
                raise InputError(f"A speed must be from {_SLOWEST} to {_FASTEST}, not {speed!r}.")

    @property
    def cut_rate(self) -> int:
        """Slowing brings higher frequencies into hearing, so cuts must keep them until then."""
        return round(self.sample_rate / _SLOWEST) if min(self.speeds) < 1 else self.sample_rate

    @property
    def cut_samples(self) -> int:
        """How much of a class is enough for every speed."""
        return math.ceil(self.seconds * max(self.speeds) * self.cut_rate)

    def rng(self, label: str, *clip: int) -> np.random.Generator:
        """For a class, or one of its clips. No other class, and no thread, changes its draws."""
        name = int.from_bytes(label.encode(errors="backslashreplace"))
        return np.random.default_rng(np.random.SeedSequence([self.seed, name], spawn_key=clip))


def label_at(label: str, speed: float) -> str:
    return label if speed == 1 else f"{label} x{speed:g}"
