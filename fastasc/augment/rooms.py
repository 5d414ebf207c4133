"""Plays sounds in rooms: simulated offices, or the user's own impulse responses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np

from fastasc.augment.image_method import Room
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


@dataclass(frozen=True)
class Rooms:
    names: Sequence[str]
    response: Callable[[int], Floats]

    @classmethod
    def simulated(cls, sample_rate: int, seed: int) -> Self:
        @cache
        def response(room: int) -> Floats:
            office = Room.office(np.random.default_rng([seed, room]))
            return _from_onset(office.response(sample_rate))

        return cls([f"office {room + 1}" for room in range(MOST_ROOMS)], response)

    @classmethod
    def recorded(cls, paths: Sequence[Path], sample_rate: int, seed: int) -> Self:
        """From files and folders. Of very many, a random choice is read."""
        files = find_clips(paths)
        chosen = sorted(np.random.default_rng(seed).permutation(len(files))[:MOST_ROOMS])
        responses = [_read_response(files[index], sample_rate) for index in chosen]
        return cls([str(files[index]) for index in chosen], responses.__getitem__)

    def play(self, samples: Floats, room: int) -> Floats:
        """As heard in that room, with the same length and energy."""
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
