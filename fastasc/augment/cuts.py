"""Brings each class of a corpus to one duration, as in Mun's Sec. 3.1.

Random cuts are drawn from recordings of any length. If they are too few, copies in rooms follow.
"""

from __future__ import annotations  # numpy.random is slow to import

import math
from bisect import insort
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import cycle
from numbers import Real

import numpy as np

from fastasc.backend.values import Floats
from fastasc.data.audio import AudioFile, open_audio
from fastasc.data.dataset import Clip
from fastasc.data.files import holds_frames
from fastasc.data.limits import require_count, require_number, require_seed
from fastasc.errors import InputError
from fastasc.frontend.waveforms import resample

NEEDS_AUDIO = "Frames cannot be played in a room or at another speed: a corpus needs the audio."
_CUT_SECONDS, _SHORTEST_SECONDS = 10, 0.1
_SLOWEST, _FASTEST = 0.5, 2
_CLIPS_AT_ONCE = 32
"""Fixed, so that which clips are decoded does not depend on the number of threads."""
_FRAMES_PER_SECOND = 50
_DITHER = 2.5 * 2**-15
"""The dither of 16-bit audio spans two steps."""


@dataclass(frozen=True)
class CorpusSettings:
    """What a corpus is to hold: ``seconds`` of each class at each speed, at ``sample_rate``."""

    seconds: float
    speeds: tuple[float, ...]
    """Factors, of which the first is 1. Each makes a new class of every class."""
    sample_rate: int
    seed: int

    def __post_init__(self) -> None:
        require_number("seconds", self.seconds, _SHORTEST_SECONDS, 100_000)
        require_count("sample_rate", self.sample_rate, 8000, 192_000)
        require_seed(self.seed)
        for speed in self.speeds:
            if not (isinstance(speed, Real) and _SLOWEST <= speed <= _FASTEST):
                raise InputError(f"A speed must be from {_SLOWEST} to {_FASTEST}, not {speed!r}.")

    @property
    def cut_rate(self) -> int:
        """The sample rate of cuts. It keeps the high frequencies that slowing will bring down."""
        return round(self.sample_rate / _SLOWEST) if min(self.speeds) < 1 else self.sample_rate

    @property
    def cut_samples(self) -> int:
        """How many samples of a class, at ``cut_rate``, are enough for every speed."""
        return math.ceil(self.seconds * max(self.speeds) * self.cut_rate)

    def rng(self, label: str, *clip: int) -> np.random.Generator:
        """The generator of a class, or of one of its clips. No other draws depend on it."""
        name = int.from_bytes(label.encode(errors="backslashreplace"))
        return np.random.default_rng(np.random.SeedSequence([self.seed, name], spawn_key=clip))


@dataclass(frozen=True, eq=False)
class Cut:
    """A stretch of a clip as mono samples, which becomes one file of a corpus."""

    clip: Clip
    start: float
    """In seconds, from the start of the clip."""
    samples: Floats
    sample_rate: int
    speed: float = 1.0
    room: int | None = None
    """The room that it is to be reverberated in, if it is a copy."""

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.sample_rate


class _Reservoir:
    """Reservoir sampling: it keeps the cuts of the lowest ranks that fill so many samples."""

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


@dataclass
class CutReader:
    """Reads as much of each class as a corpus needs, and notes the bad and the silent clips."""

    settings: CorpusSettings
    channel: int | None
    executor: Executor
    bad: dict[Clip, str] = field(default_factory=dict)
    silent: list[Clip] = field(default_factory=list)

    def cuts_of_class(self, clips: Sequence[Clip], advance: Callable[[int], None]) -> list[Cut]:
        """A cut of each clip in a random order, then a second of each, until there are enough.

        Clips that are not needed are not decoded. They are opened, which finds most bad files.
        """
        reservoir = _Reservoir(self.settings.cut_samples)
        order = self.settings.rng(clips[0].label).permutation(len(clips)).tolist()
        for first in range(0, len(clips), _CLIPS_AT_ONCE):
            chosen, needed = order[first : first + _CLIPS_AT_ONCE], reservoir.wants(0)
            found = self.executor.map(partial(self._read, clips, needed=needed), chosen)
            for index, cuts in zip(chosen, found, strict=True):
                if isinstance(cuts, str):
                    self.bad[clips[index]] = cuts
                elif needed and not cuts:
                    self.silent.append(clips[index])
                else:
                    for rank, cut in enumerate(cuts):
                        reservoir.offer(rank, cut)
                advance(1)
        return reservoir.cuts

    def _read(self, clips: Sequence[Clip], index: int, *, needed: bool) -> list[Cut] | str:
        """A clip's cuts, or why it is bad."""
        clip, settings = clips[index], self.settings
        if holds_frames(clip.path):
            return NEEDS_AUDIO
        try:
            with open_audio(clip.path, self.channel) as audio:
                if not needed:
                    return []
                rng = settings.rng(clip.label, index)
                return _random_cuts(clip, audio, settings.cut_rate, settings.cut_samples, rng)
        except InputError as error:
            return str(error)
        except OSError as error:
            return f"{error.strerror}."


def _random_cuts(
    clip: Clip, audio: AudioFile, sample_rate: int, samples: int, rng: np.random.Generator
) -> list[Cut]:
    """In random order, enough to fill so many samples if the clip has them. Silence gives none."""
    reservoir, position = _Reservoir(samples), 0
    for block in _blocks(audio):
        if reservoir.wants(rank := rng.random()) and (span := _sound_in(block, audio.sample_rate)):
            sound = resample(block[span], audio.sample_rate, sample_rate, threads=1)
            start = (position + span.start) / audio.sample_rate
            reservoir.offer(rank, Cut(clip, start, sound, sample_rate))
        position += len(block)
    return reservoir.cuts


def _blocks(audio: AudioFile) -> Iterator[Floats]:
    """A short remainder stays with the block before it."""
    size = _CUT_SECONDS * audio.sample_rate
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


def at_speed(cut: Cut, speed: float, sample_rate: int) -> Cut:
    """The cut at ``sample_rate``, played ``speed`` times as fast and as high."""
    played = round(cut.sample_rate * speed)
    if played != sample_rate:
        cut = replace(cut, samples=resample(cut.samples, played, sample_rate, threads=1))
    return replace(cut, sample_rate=sample_rate, speed=speed)


def fill_class(
    cuts: Sequence[Cut], seconds: float, rooms: int, rng: np.random.Generator
) -> Iterator[Cut]:
    """Each cut as it is, then each in a room, then in another, until they last ``seconds``."""
    sample_rate = cuts[0].sample_rate
    lacking = round(seconds * sample_rate)
    first_rooms = rng.integers(rooms, size=len(cuts)).tolist()
    for number, cut in enumerate(cycle(cuts)):
        copy, index = divmod(number, len(cuts))
        length = max(lacking, round(_SHORTEST_SECONDS * sample_rate))
        if length < len(cut.samples):
            cut = _shortened(cut, length, rng)
        yield replace(cut, room=(first_rooms[index] + copy) % rooms) if copy else cut
        lacking -= len(cut.samples)
        if lacking <= 0:
            return


def _shortened(cut: Cut, length: int, rng: np.random.Generator) -> Cut:
    """A random stretch that holds the loudest moment, and so is not a pause between sounds."""
    peak = int(np.abs(cut.samples).argmax())
    first = int(rng.integers(max(peak - length + 1, 0), min(peak, len(cut.samples) - length) + 1))
    start = cut.start + first * cut.speed / cut.sample_rate
    return replace(cut, start=start, samples=cut.samples[first : first + length])
