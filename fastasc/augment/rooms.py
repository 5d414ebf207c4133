"""Reverberates sounds, with the user's impulse responses or those of simulated offices.

The offices follow the image method of Allen and Berkley (1979).
"""

from __future__ import annotations  # numpy.random is slow to import

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.values import Floats
from fastasc.data.audio import open_audio
from fastasc.data.files import find_clips
from fastasc.errors import InputError
from fastasc.frontend.waveforms import resample

MOST_ROOMS = 200
_LONGEST_RESPONSE = 4
"""In seconds."""
_ONSET = 0.1
"""The share of a response's peak at which the sound has arrived."""
_SAMPLES_BEFORE_ONSET = 16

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
    """A rectangular room whose walls are all alike. Places are in metres from a corner."""

    size: NDArray[np.float64]
    source: NDArray[np.float64]
    microphone: NDArray[np.float64]
    reverberation_time: float
    """In seconds, by Eyring's formula. Sound that runs along the walls lasts somewhat longer."""

    @classmethod
    def office(cls, rng: np.random.Generator) -> Room:
        """A random office, with the source and the microphone anywhere in it."""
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
        """The impulse response: the echoes, less the hum that pulses of one sign add up to."""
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


@dataclass(frozen=True)
class Rooms:
    """Named impulse responses at one sample rate. ``response`` takes an index into ``names``."""

    names: Sequence[str]
    response: Callable[[int], Floats]

    @classmethod
    def simulated(cls, sample_rate: int, seed: int) -> Self:
        """Random offices, each simulated when it is first used."""

        @cache
        def response(room: int) -> Floats:
            office = Room.office(np.random.default_rng([seed, room]))
            return _from_onset(office.response(sample_rate))

        return cls([f"office {room + 1}" for room in range(MOST_ROOMS)], response)

    @classmethod
    def recorded(cls, paths: Sequence[Path], sample_rate: int, seed: int) -> Self:
        """The responses in files and folders. Of very many, a random choice is read."""
        files = find_clips(paths)
        chosen = sorted(np.random.default_rng(seed).permutation(len(files))[:MOST_ROOMS])
        responses = [_read_response(files[index], sample_rate) for index in chosen]
        return cls([str(files[index]) for index in chosen], responses.__getitem__)

    def reverberate(self, samples: Floats, room: int) -> Floats:
        """Mono samples as they would sound in that room, with the same length and energy."""
        from scipy import fft  # slow to import

        response = self.response(room)[: len(samples)]
        padded = fft.next_fast_len(len(samples) + len(response) - 1, real=True)
        spectrum = fft.rfft(samples, padded) * fft.rfft(response, padded)
        heard: Floats = fft.irfft(spectrum, padded)[: len(samples)]
        heard *= np.sqrt(np.square(samples).sum() / (np.square(heard).sum() or 1))
        return heard


def _read_response(path: Path, sample_rate: int) -> Floats:
    try:
        # The channels are microphones in different places, and their mix is no room's response.
        with open_audio(path, channel=1) as audio:
            samples = next(audio.blocks(_LONGEST_RESPONSE * audio.sample_rate))
        if not samples.any():
            raise InputError(f"It is silent, or is for its first {_LONGEST_RESPONSE} s.")
    except InputError as error:
        raise InputError(f"{path} cannot serve as a room's response. {error}") from error
    return _from_onset(resample(samples, audio.sample_rate, sample_rate, threads=1))


def _from_onset(response: Floats) -> Floats:
    """Without the delay, which would push a short sound out of its clip, and with a peak of 1."""
    response = response / np.float32(np.abs(response).max())
    onset = int(np.argmax(np.abs(response) >= _ONSET))
    return response[max(onset - _SAMPLES_BEFORE_ONSET, 0) :]
