"""Brings a class to a set duration: its cuts, and then copies of them in rooms (Mun, Sec. 3.1)."""

from __future__ import annotations  # numpy.random is slow to import

import wave
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path

import numpy as np

from fastasc.augment.cuts import Cut
from fastasc.augment.rooms import Rooms
from fastasc.frontend.waveforms import resample

SHORTEST_SECONDS = 0.1
"""Of the take that is shortened to end a class."""
_FULL_SCALE = 2**15
_LARGEST_PEAK = _FULL_SCALE - 2


@dataclass(frozen=True)
class Take:
    """One file of a corpus."""

    cut: Cut
    room: int | None

    @property
    def seconds(self) -> float:
        return len(self.cut.samples) / self.cut.sample_rate

    def write(self, path: Path, rooms: Rooms) -> None:
        """As 16-bit WAV. A sound that would clip is turned down."""
        samples = self.cut.samples if self.room is None else rooms.play(self.cut.samples, self.room)
        peak = float(np.abs(samples).max())
        scale = _FULL_SCALE if peak * _FULL_SCALE <= _LARGEST_PEAK else _LARGEST_PEAK / peak
        # Unlike libsndfile, wave reports a full disk as the OSError that it is.
        with path.open("xb") as file, wave.open(file, "wb") as writer:
            writer.setparams((1, 2, self.cut.sample_rate, len(samples), "NONE", ""))
            writer.writeframes(np.rint(samples * scale).astype(np.int16).data)


def at_speed(cut: Cut, speed: float, sample_rate: int) -> Cut:
    """Played so much faster, and higher, as a tape would be."""
    played = round(cut.sample_rate * speed)
    if played != sample_rate:
        cut = replace(cut, samples=resample(cut.samples, played, sample_rate, threads=1))
    return replace(cut, sample_rate=sample_rate, speed=speed)


def takes_of(
    cuts: Sequence[Cut], seconds: float, rooms: int, rng: np.random.Generator
) -> Iterator[Take]:
    """Each cut as it is, then each in a room, then in another, until they last so long."""
    sample_rate = cuts[0].sample_rate
    lacking = round(seconds * sample_rate)
    first_rooms = rng.integers(rooms, size=len(cuts)).tolist()
    for number, cut in enumerate(cycle(cuts)):
        lap, index = divmod(number, len(cuts))
        length = max(lacking, round(SHORTEST_SECONDS * sample_rate))
        if length < len(cut.samples):
            cut = _shortened(cut, length, rng)
        yield Take(cut, (first_rooms[index] + lap) % rooms if lap else None)
        lacking -= len(cut.samples)
        if lacking <= 0:
            return


def _shortened(cut: Cut, length: int, rng: np.random.Generator) -> Cut:
    """A random stretch that holds the loudest moment, and so is not a pause between sounds."""
    peak = int(np.abs(cut.samples).argmax())
    first = int(rng.integers(max(peak - length + 1, 0), min(peak, len(cut.samples) - length) + 1))
    start = cut.start + first * cut.speed / cut.sample_rate
    return replace(cut, start=start, samples=cut.samples[first : first + length])
