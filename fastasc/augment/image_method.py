"""The impulse response of a rectangular room, by the image method of Allen and Berkley (1979)."""

from __future__ import annotations  # numpy.random is slow to import

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.values import Floats

SPEED_OF_SOUND = 343.0
"""In metres a second."""
_SABINE = 24 * math.log(10) / SPEED_OF_SOUND
_HIGH_PASS_HZ = 100.0

# Offices, in metres and seconds.
_SMALLEST, _LARGEST = (3.0, 3.0, 2.4), (8.0, 6.0, 3.5)
_REVERBERATION_TIMES = (0.15, 0.5)
_CLEARANCE = 0.5
"""Of the source and the microphone, from the walls and from each other."""


@dataclass(frozen=True, eq=False)
class Room:
    """Places are in metres from a corner. All walls are alike."""

    size: NDArray[np.float64]
    source: NDArray[np.float64]
    microphone: NDArray[np.float64]
    reverberation_time: float
    """In seconds, by Eyring's formula. Sound that runs along the walls lasts somewhat longer."""

    @classmethod
    def office(cls, rng: np.random.Generator) -> Room:
        size = rng.uniform(_SMALLEST, _LARGEST)
        while True:
            source, microphone = rng.uniform(_CLEARANCE, size - _CLEARANCE, (2, 3))
            if math.dist(source, microphone) > _CLEARANCE:
                return cls(size, source, microphone, rng.uniform(*_REVERBERATION_TIMES))

    @property
    def reflection(self) -> float:
        """The share of pressure that a wall gives back: Eyring's formula, solved for it."""
        surface_over_volume = 2 * float(np.sum(1 / self.size))
        return math.exp(-_SABINE / (2 * surface_over_volume * self.reverberation_time))

    def response(self, sample_rate: int) -> Floats:
        """The echoes, without the hum that so many pulses of one sign add up to."""
        echoes = self.echoes(sample_rate)
        padded = 2 ** math.ceil(math.log2(len(echoes) + sample_rate / 10))
        s = 1j * np.fft.rfftfreq(padded, 1 / sample_rate) / _HIGH_PASS_HZ
        butterworth = s**2 / (s**2 + math.sqrt(2) * s + 1)
        filtered = np.fft.irfft(np.fft.rfft(echoes, padded) * butterworth)
        return filtered[: len(echoes)].astype(np.float32)

    def echoes(self, sample_rate: int) -> NDArray[np.float64]:
        """A pulse of ``reflection ** walls / (4 π distance)`` from each image of the source.

        Each falls on the nearest sample. They end after the reverberation time.
        """
        length = math.ceil(self.reverberation_time * sample_rate)
        (x, x_gains), (y, y_gains), (z, z_gains) = map(self._images_along, range(3))
        distances = np.sqrt(np.add.outer(x**2, np.add.outer(y**2, z**2).ravel()))
        pulses = np.outer(x_gains / (4 * np.pi), np.outer(y_gains, z_gains)) / distances
        delays = np.rint(distances * (sample_rate / SPEED_OF_SOUND)).astype(np.intp)
        return np.asarray(np.bincount(delays.ravel(), pulses.ravel(), length)[:length], np.float64)

    def _images_along(self, axis: int) -> tuple[Floats, Floats]:
        """How far each image lies from the microphone on this axis, and what its walls leave."""
        size, source = self.size[axis], self.source[axis]
        reach = math.ceil(self.reverberation_time * SPEED_OF_SOUND / size)
        walls = np.arange(-reach, reach + 1)
        places = walls * size + np.where(walls % 2, size - source, source)
        offsets, gains = places - self.microphone[axis], self.reflection ** np.abs(walls)
        return offsets.astype(np.float32), gains.astype(np.float32)
