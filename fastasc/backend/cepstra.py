"""The layout of a row of MFCCs: the coefficients from c0 on, their deltas, their accelerations."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastasc.backend.filters import DECIBEL
from fastasc.backend.values import Clips, Floats
from fastasc.errors import InputError

MOST_COEFFICIENTS = 128
DELTA_FRAMES = 9


def cosines(bands: int, coefficients: int) -> Floats:
    """The orthonormal DCT-II, as bands × coefficients."""
    waves = np.cos(np.pi / bands * np.outer(np.arange(bands) + 0.5, np.arange(coefficients)))
    return np.asarray(waves / np.linalg.norm(waves, axis=0), np.float32)


@dataclass(frozen=True)
class CepstrumLayout:
    """A frame's coefficients are ``frame @ basis``, in decibels.

    Its deltas and accelerations are ``slopes @`` the coefficients of the DELTA_FRAMES frames around
    it, moved inwards at a clip's edge. A clip that is shorter than that repeats its last frame.
    """

    bands: int
    coefficients: int

    def __post_init__(self) -> None:
        if not 0 < self.coefficients <= (most := min(self.bands, MOST_COEFFICIENTS)):
            raise InputError(
                f"{self.bands} bands give 1 to {most} cepstral coefficients, "
                f"not {self.coefficients}."
            )

    @property
    def width(self) -> int:
        return 3 * self.coefficients

    @cached_property
    def basis(self) -> Floats:
        return cosines(self.bands, self.coefficients) * np.float32(1 / DECIBEL)

    @cached_property
    def slopes(self) -> Floats:
        """The first derivative of the least-squares line, and the second of the parabola."""
        line = np.arange(DELTA_FRAMES) - DELTA_FRAMES // 2
        parabola = line**2 - np.mean(line**2)
        return np.array([line / (line @ line), 2 * parabola / (parabola @ parabola)], np.float32)

    @property
    def level_direction(self) -> Floats:
        """How a row moves when 1 is added to every value of its clip."""
        direction = np.zeros(self.width, np.float32)
        direction[0] = math.sqrt(self.bands) / DECIBEL
        return direction

    def check(self, frames: Clips) -> None:
        if frames.values.shape[1:] != (self.bands,):
            raise InputError(f"These cepstra take frames of {self.bands} bands.")
