"""New scenes for a detector to learn from: its events, laid over other backgrounds.

All of it is done on mel powers, which add as the sounds would. An event is what is left of its
frames once the noise around it is taken off. Each copy gets another length, pitch, tone and level.
"""

from __future__ import annotations  # numpy.random is slow to import

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

import numpy as np

from fastasc.backend.filters import LOG_FLOOR
from fastasc.backend.values import Floats, Indices
from fastasc.data.dataset import Clip
from fastasc.errors import InputError
from fastasc.frontend.event_scale import POINT_SECONDS, sounding
from fastasc.frontend.rows import Multiscale

_SCENE_FRAMES = 2304
"""At least. A scene also holds the span of its running background two and a half times."""
_STRETCH, _SHIFT, _TONE, _DECIBELS = 0.16, 1.3, 0.7, 6.0
"""How far an event changes: in log length, in bands, in nats of each cosine, and in level."""
_REAL_CHANGE = 0.3
"""The share of that change in length and pitch which a stretch of a real recording gets."""
_BACKGROUND_SHIFT, _BACKGROUND_TONE, _TWO_BACKGROUNDS = 4, 0.6, 0.3
_DROPOUTS = 0.2
"""The share of backgrounds that fall quiet or silent for a while, which is no event."""
_COSINES = 5
_COVERAGE, _OVERLAPS, _APART = 0.5, 0.25, 8
"""The share of a scene that is offered events, of overlaps that stay, and the frames between."""
_ISOLATED_DECIBELS = (0, 5, 10, 15, 25)
"""Isolated clips do not say how far above the background their sounds will be."""
_NOISE_FRAMES, _FEWEST_NOISE_FRAMES = 40, 16
_MOST_EVENTS_A_CLASS = 1000


class Span(NamedTuple):
    """An event in frames, where frame ``f`` lasts from ``f`` to ``f + 1``."""

    start: float
    stop: float
    label: int


@dataclass(frozen=True, eq=False)
class Scene:
    """Log-mel frames on the host, with all of their events in order."""

    frames: Floats
    spans: Sequence[Span]
    is_isolated: bool = False

    def between(self, first: int, stop: int) -> Scene:
        """Some of the frames, with the events that reach into them."""
        near = (span for span in self.spans if span.stop > first and span.start < stop)
        spans = [Span(start - first, end - first, label) for start, end, label in near]
        return Scene(self.frames[first:stop], spans, self.is_isolated)

    def free_frames(self) -> Indices:
        """Those that no event, nor its first echo, reaches."""
        free = np.ones(len(self.frames), bool)
        for span in self.spans:
            free[max(int(span.start) - 1, 0) : int(span.stop) + 4] = False
        return np.flatnonzero(free)

    def activity(self, cell: int, classes: int) -> Floats:
        """For each cell of so many frames, the share of it that each class covers.

        The cell before an event is cleared, so that one which follows at once is still a new one.
        """
        shares = np.zeros((-(-len(self.frames) // cell), classes), np.float32)
        for start, stop, label in self.spans:
            cells = np.arange(max(int(start / cell), 0), min(int(stop / cell) + 1, len(shares)))
            covered = np.minimum(cells + 1, stop / cell) - np.maximum(cells, start / cell)
            shares[cells, label] = np.maximum(shares[cells, label], covered)
            if 0 < (first := round(start / cell)) <= len(shares):
                shares[first - 1, label] = 0
        return shares


def scenes_of(
    clips: Sequence[Clip], frames: Sequence[Floats], labels: Sequence[str], frame_rate: float
) -> list[Scene]:
    """Each clip's frames with its events. A point lasts as long as others of its class."""
    lengths = defaultdict(list)
    for event in (event for clip in clips for event in clip.events or () if event.seconds):
        lengths[event.label].append(event.seconds)
    typical = {label: median(lengths[label] or [POINT_SECONDS]) for label in labels}
    index = {label: position for position, label in enumerate(labels)}

    def scene(clip: Clip, own: Floats) -> Scene:
        if clip.is_isolated:
            bounds = sounding(np.exp(own).sum(axis=1))
            return Scene(own, [Span(*bounds, index[clip.label])], is_isolated=True)
        times = [
            (e.start, e.start + (e.seconds or typical[e.label]), e.label) for e in clip.events or ()
        ]
        return Scene(
            own,
            [
                Span(a * frame_rate + 0.5, b * frame_rate + 0.5, index[label])
                for a, b, label in times
            ],
        )

    return [*map(scene, clips, frames)]


class _Foreground(NamedTuple):
    power: Floats
    """Frames × bands, at a mean power of 1."""
    span: Span
    level: float
    """The mean power that it had."""
    ratio: float
    """Of that to the noise around it."""


class Remix:
    """Draws scenes from annotated recordings and isolated clips, for this kind of row."""

    def __init__(self, scenes: Sequence[Scene], kind: Multiscale) -> None:
        self._frames = max(_SCENE_FRAMES, 5 * kind.background_cells * kind.cell // 2)
        self._real = [scene for scene in scenes if not scene.is_isolated]
        self._noises: list[tuple[Floats, Indices]] = []
        by_label: dict[int, list[_Foreground]] = defaultdict(list)
        ratios: list[float] = []
        levels: list[float] = []
        for scene in scenes:
            free = scene.free_frames()
            if len(free) >= _FEWEST_NOISE_FRAMES and not scene.is_isolated:
                self._noises.append((scene.frames, free))
            for span in _alone(scene.spans):
                own = by_label[span.label]
                if len(own) < _MOST_EVENTS_A_CLASS and (
                    found := _foreground(scene, span, free, self._frames // 2)
                ):
                    own.append(found)
                    (levels if scene.is_isolated else ratios).append(
                        found.level if scene.is_isolated else found.ratio
                    )
        if levels and not self._noises:
            raise InputError(
                "Isolated clips need recordings without their sounds, to be told apart from. "
                "Name a folder of those with --background."
            )
        if levels:
            noise = median(
                _level(np.exp(each[free[: self._frames]])) for each, free in self._noises
            )
            ratios += [10 ** (decibels / 10) for decibels in _ISOLATED_DECIBELS]
            ratios.append(max(median(levels) / noise, 1))
        self._ratios = ratios
        self._foregrounds = [own for _, own in sorted(by_label.items()) if own]
        cut = [len(each.power) for own in self._foregrounds for each in own]
        self._tries = _COVERAGE * self._frames / np.mean(cut) if cut else 0

        # Where events fill the recordings there is little background, and their order matters.
        total = sum(len(scene.frames) for scene in self._real)
        filled = 1 - sum(len(free) for _, free in self._noises) / total
        marked = {span.label for scene in self._real for span in scene.spans}
        self._real_share = min(max(2 * filled - 0.2, 0.1), 0.9)
        if any(not by_label[label] for label in marked):  # such a class is in real scenes alone
            self._real_share = max(self._real_share, 0.5)
        if not (self._noises and cut):
            self._real_share = 1.0
        self._events = [(scene, span) for scene in self._real for span in scene.spans]
        self._noise_shares = np.cumsum([math.sqrt(len(free)) for _, free in self._noises])
        bands, orders = scenes[0].frames.shape[1], np.arange(1, _COSINES + 1)[:, None]
        self._cosines = np.cos(orders * np.linspace(0, math.pi, bands)) / np.sqrt(orders)

    def scene(self, rng: np.random.Generator) -> Scene:
        is_real = self._events and rng.random() < self._real_share
        power, spans = self._changed(rng) if is_real else self._mixed(rng)
        power += np.float32(LOG_FLOOR)
        return Scene(np.log(power, out=power), sorted(spans))

    def _changed(self, rng: np.random.Generator) -> tuple[Floats, list[Span]]:
        """A stretch of a recording around an event, a little changed and with more noise."""
        scene, span = self._events[rng.integers(len(self._events))]
        first = int(span.start - rng.uniform(0, self._frames))
        first = max(min(first, len(scene.frames) - self._frames), 0)
        part = scene.between(first, first + self._frames)
        length, rate = _stretch(len(part.frames), rng, _REAL_CHANGE)
        power = self._warped(np.exp(part.frames), length, rng, _REAL_CHANGE)
        if self._noises:
            quiet = float(np.quantile(power[::8].sum(axis=1), 0.2))
            power += self._background(len(power), rng, quiet * 10 ** rng.uniform(-1.5, 0.3))
        return power, [Span(start * rate, stop * rate, label) for start, stop, label in part.spans]

    def _mixed(self, rng: np.random.Generator) -> tuple[Floats, list[Span]]:
        """Events of all classes alike, over one background or two."""
        power, spans = self._background(self._frames, rng), list[Span]()
        noise = _level(power)
        if rng.random() < _TWO_BACKGROUNDS:
            power += self._background(self._frames, rng, more := noise * 10 ** rng.uniform(-1, 0))
            noise += more
        if rng.random() < _DROPOUTS:
            first, stop = sorted(rng.integers(-self._frames // 4, self._frames, 2).clip(0))
            power[first:stop] *= np.float32(10 ** rng.uniform(-4, 0) * (rng.random() < 0.5))
        for _ in range(math.ceil(self._tries * rng.uniform(0.3, 1.7))):
            own = self._foregrounds[rng.integers(len(self._foregrounds))]
            event = own[rng.integers(len(own))]
            length, rate = _stretch(len(event.power), rng)
            at, label = int(rng.integers(self._frames - length)), event.span.label
            start, stop = at + event.span.start * rate, at + event.span.stop * rate
            met = (s.label for s in spans if s.start < stop + _APART and start < s.stop + _APART)
            if any(other == label or rng.random() > _OVERLAPS for other in met):
                continue
            # Far above its own noise, an event would show the holes that the noise has left.
            ratio = min(4 * event.ratio, self._ratios[rng.integers(len(self._ratios))])
            level = noise * ratio * 10 ** (rng.uniform(-_DECIBELS, _DECIBELS) / 10)
            sound = self._warped(event.power, length, rng)
            sound *= np.float32(level / max(_level(sound), LOG_FLOOR))
            power[at : at + length] += sound
            spans.append(Span(start, stop, label))
        return power, spans

    def _background(
        self, length: int, rng: np.random.Generator, level: float | None = None
    ) -> Floats:
        """Unmarked time, forwards or backwards, in another pitch and tone."""
        choice = self._noise_shares.searchsorted(rng.uniform(0, self._noise_shares[-1]))
        frames, free = self._noises[choice]
        order = rng.integers(len(free)) + np.arange(length) * (1 if rng.random() < 0.5 else -1)
        shift = int(rng.integers(-_BACKGROUND_SHIFT, _BACKGROUND_SHIFT + 1))
        power = _shifted(frames.take(free[order % len(free)], axis=0), shift)
        np.exp(power, out=power)
        tone = self._tone(_BACKGROUND_TONE, rng)
        power *= tone if level is None else tone * np.float32(level / _level(power[::4] * tone))
        return power

    def _warped(
        self, power: Floats, length: int, rng: np.random.Generator, reach: float = 1.0
    ) -> Floats:
        """A copy of this length, in another pitch and tone."""
        stretched = power.take((2 * np.arange(length) + 1) * len(power) // (2 * length), axis=0)
        whole, share = divmod(reach * _SHIFT * _change(rng), 1)
        tone = self._tone(_TONE, rng)
        low, high = (_shifted(stretched, int(whole) + step) for step in (0, 1))
        low *= tone * np.float32(1 - share)
        high *= tone * np.float32(share)
        return np.add(low, high, out=low)

    def _tone(self, depth: float, rng: np.random.Generator) -> Floats:
        """A smooth random gain for each band."""
        gains: Floats = np.exp(depth * rng.standard_normal(_COSINES) @ self._cosines)
        return gains.astype(np.float32)


def _change(rng: np.random.Generator) -> float:
    """Most are small, so that classes which differ only a little in pitch or length stay apart."""
    return min(max(rng.laplace(), -3.5), 3.5)


def _stretch(frames: int, rng: np.random.Generator, reach: float = 1.0) -> tuple[int, float]:
    """A new length for so many frames, and its ratio to the old."""
    length = max(round(frames * math.exp(reach * _STRETCH * _change(rng))), 1)
    return length, length / frames


def _level(power: Floats) -> float:
    return float(power.sum()) / len(power)


def _shifted(frames: Floats, bands: int) -> Floats:
    """Each band takes the value of the one so many above it, or else of the edge."""
    out, up, down = np.empty_like(frames), max(bands, 0), max(-bands, 0)
    width = frames.shape[1]
    out[:, down : width - up] = frames[:, up : width - down]
    out[:, :down], out[:, width - up :] = frames[:, :1], frames[:, -1:]
    return out


def _alone(spans: Sequence[Span]) -> list[Span]:
    """Those that overlap no other."""
    found, reached = [], -math.inf
    for span, following in zip(spans, [*spans[1:], None], strict=False):
        if reached <= span.start and not (following and following.start < span.stop):
            found.append(span)
        reached = max(reached, span.stop)
    return found


def _foreground(scene: Scene, span: Span, free: Indices, longest: int) -> _Foreground | None:
    """The event by spectral subtraction, unless nothing is left. A long one is cut short."""
    first = max(int(span.start) - 1, 0)
    power = np.exp(scene.frames[first : min(int(span.stop) + 3, first + longest)])
    noise = 0.0
    if len(power) and len(free) >= _FEWEST_NOISE_FRAMES:
        place = int(free.searchsorted(first))
        around = np.exp(scene.frames[free[max(place - _NOISE_FRAMES, 0) : place + _NOISE_FRAMES]])
        padded = np.concatenate([power[:1], power, power[-1:]])
        smooth = (padded[:-2] + padded[1:-1] + padded[2:]) / 3
        power *= (1 - np.float32(1.1) * around.mean(axis=0) / smooth).clip(0)
        noise = _level(around)
    elif not scene.is_isolated:
        return None
    if not len(power) or (level := _level(power)) <= LOG_FLOOR * power.shape[1] * 2:
        return None
    own = Span(span.start - first, min(span.stop - first, len(power)), span.label)
    power /= np.float32(level)
    return _Foreground(power, own, level, level / noise if noise else math.inf)
