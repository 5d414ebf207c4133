"""How long and how high a data set's events are, which sets a detector's front end."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from statistics import median
from typing import NamedTuple

import numpy as np

from fastasc.backend.values import Floats
from fastasc.data.audio import open_audio
from fastasc.data.dataset import Clip
from fastasc.data.events import Event
from fastasc.data.excerpts import excerpts
from fastasc.errors import InputError

POINT_SECONDS = 0.25
"""The length of an event that is marked as a point, where its class has no others."""
_RATES = (16_000, 32_000, 48_000, 96_000, 192_000, 384_000)
_USEFUL_BAND = 0.42
"""The share of a sample rate that an event's middle frequency must stay under."""
_CLIPS_A_CLASS, _FEWEST_TO_COUNT = 20, 3
"""The isolated clips that are measured, and the events that a class needs to be the longest."""
_LONGEST_CLIP_SECONDS, _ENVELOPE_SECONDS = 60.0, 0.005
_EVENTS_A_CLASS, _MOST_SECONDS, _MARGIN_SECONDS = 5, 5.0, 0.3
"""What is heard, to choose the sample rate."""
_FFT = 512
_ABOVE_NOISE = 40
"""The top fiftieth of steady noise's power is only 18 times its lowest fifth."""


class EventScale(NamedTuple):
    seconds: float
    """The median length."""
    longest: float
    """The upper quartile of the lengths in the class where that is highest."""
    events: int
    """How many there are."""
    sample_rate: int
    """The lowest usual one that hears every class."""


def scale_of(clips: Sequence[Clip], channel: int | None) -> EventScale:
    """From the annotations, and the sound of a few events. Bad files are reported later."""
    lengths: dict[str, list[float]] = defaultdict(list)
    events = 0
    for clip in clips:
        for event in clip.events or ():
            events += 1
            if not clip.is_isolated:
                lengths[event.label].append(event.seconds)
            elif len(lengths[event.label]) < _CLIPS_A_CLASS:
                lengths[event.label].append(_seconds_of(clip, channel))
    known = [own for each in lengths.values() if (own := [*filter(None, each)])] or [
        [POINT_SECONDS]
    ]
    common = [own for own in known if len(own) >= _FEWEST_TO_COUNT] or known
    longest = max(float(np.quantile(own, 0.75)) for own in common)
    return EventScale(median(chain(*known)), longest, events, _sample_rate(clips, channel))


def sounding(power: Floats) -> tuple[int, int]:
    """The frames of an isolated clip without its faint ends, or any noise before and after."""
    least = np.clip(4 * np.quantile(power, 0.1), power.max() / 3000, power.max() / 10)
    loud = np.flatnonzero(power >= least)
    return int(loud[0]), int(loud[-1]) + 1


def _seconds_of(clip: Clip, channel: int | None) -> float:
    """Of an isolated clip's sound, or 0 if it cannot be read."""
    with suppress(InputError, OSError), open_audio(clip.sound, channel) as audio:
        for _, samples in excerpts(audio, [Event(0, _LONGEST_CLIP_SECONDS, clip.label)]):
            size = max(round(_ENVELOPE_SECONDS * audio.sample_rate), 1)
            power = np.add.reduceat(np.square(samples), np.arange(0, len(samples), size))
            first, stop = sounding(power)
            return (min(stop * size, len(samples)) - first * size) / audio.sample_rate
    return 0


def _sample_rate(clips: Sequence[Clip], channel: int | None) -> int:
    pitches: dict[str, list[float]] = defaultdict(list)
    highest = _RATES[0]
    for clip in clips:
        wanted = []
        for label in clip.labels:
            own = [event for event in clip.events or () if event.label == label]
            wanted += own[: max(_EVENTS_A_CLASS - len(pitches[label]), 0)]
        if not wanted:
            continue
        with suppress(InputError, OSError), open_audio(clip.sound, channel) as audio:
            highest = max(highest, audio.sample_rate)
            if audio.sample_rate <= _RATES[0]:
                for event in wanted:
                    pitches[event.label].append(0)
                continue
            around = [
                replace(
                    e,
                    start=max(e.start - _MARGIN_SECONDS, 0),
                    end=min(e.end, e.start + _MOST_SECONDS) + _MARGIN_SECONDS,
                )
                for e in wanted
            ]
            for event, samples in excerpts(audio, around):
                pitches[event.label].append(_middle_frequency(samples) * audio.sample_rate)
    needed = max((median(own) for own in pitches.values() if own), default=0) / _USEFUL_BAND
    return min(next((rate for rate in _RATES if rate >= needed), highest), highest)


def _middle_frequency(samples: Floats) -> float:
    """As a share of the sample rate: that of the power which stands out from the noise."""
    frames = np.pad(samples, (0, _FFT - len(samples) % _FFT)).reshape(-1, _FFT)
    power = np.abs(np.fft.rfft(frames * np.hanning(_FFT))) ** 2
    floor, total = np.quantile(power, 0.2, axis=0), power.mean(axis=0)
    peaks = np.quantile(power, 0.98, axis=0) > _ABOVE_NOISE * floor
    shares = (total * peaks if peaks.any() else total).cumsum()
    return float(shares.searchsorted(shares[-1] / 2)) / _FFT
