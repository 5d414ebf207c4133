"""Draws random cuts from recordings of any length, holding no more of them than is wanted."""

from __future__ import annotations  # numpy.random is slow to import

from bisect import insort
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fastasc.backend.values import Floats
from fastasc.data.audio import AudioFile
from fastasc.data.dataset import Clip
from fastasc.frontend.waveforms import resample

CUT_SECONDS = 10
_FRAMES_PER_SECOND = 50
_DITHER = 2.5 * 2**-15
"""The dither of 16-bit audio spans two steps."""


@dataclass(frozen=True, eq=False)
class Cut:
    clip: Clip
    start: float
    """In seconds, from the start of the clip."""
    samples: Floats
    sample_rate: int
    speed: float = 1.0


class Pool:
    """Of the cuts that it is offered, those of the lowest ranks that fill so many samples."""

    def __init__(self, samples: int) -> None:
        self._ranked: list[tuple[float, Cut]] = []
        self._lacking = samples

    @property
    def cuts(self) -> list[Cut]:
        return [cut for _, cut in self._ranked]

    def wants(self, rank: float) -> bool:
        return self._lacking > 0 or rank < self._ranked[-1][0]

    def offer(self, rank: float, cut: Cut) -> None:
        insort(self._ranked, (rank, cut), key=lambda ranked: ranked[0])
        self._lacking -= len(cut.samples)
        while self._lacking + len(self._ranked[-1][1].samples) <= 0:
            self._lacking += len(self._ranked.pop()[1].samples)


def random_cuts(
    clip: Clip, audio: AudioFile, sample_rate: int, samples: int, rng: np.random.Generator
) -> list[Cut]:
    """In random order, enough to fill so many samples if the clip has them. Silence gives none."""
    pool, position = Pool(samples), 0
    for block in _blocks(audio):
        if pool.wants(rank := rng.random()) and (span := _sound_in(block, audio.sample_rate)):
            sound = resample(block[span], audio.sample_rate, sample_rate, threads=1)
            start = (position + span.start) / audio.sample_rate
            pool.offer(rank, Cut(clip, start, sound, sample_rate))
        position += len(block)
    return pool.cuts


def _blocks(audio: AudioFile) -> Iterator[Floats]:
    """A short remainder stays with the block before it."""
    size = CUT_SECONDS * audio.sample_rate
    blocks = audio.blocks(size)
    held = next(blocks)
    for block in blocks:
        if len(block) < size // 2:
            held = np.concatenate((held, block))
        else:
            yield held
            held = block
    yield held


def _sound_in(samples: Floats, sample_rate: int) -> slice | None:
    """Without digital silence at either end: training drops it, so it must not count as sound."""
    frame = sample_rate // _FRAMES_PER_SECOND
    starts = np.arange(0, max(len(samples) - frame, 0) + 1, frame)
    ranges = np.maximum.reduceat(samples, starts) - np.minimum.reduceat(samples, starts)
    sounding = np.flatnonzero(ranges > _DITHER)
    if not len(sounding):
        return None
    edges = np.append(starts, len(samples))
    return slice(int(edges[sounding[0]]), int(edges[sounding[-1] + 1]))
