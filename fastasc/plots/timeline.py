"""Draws a recording's timeline, or its events, over its spectrogram."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastasc.backend.filters import DECIBEL
from fastasc.backend.protocol import Backend
from fastasc.backend.values import Floats
from fastasc.data.events import Event
from fastasc.data.files import PathLike
from fastasc.errors import InputError
from fastasc.frontend.blocks import Batch
from fastasc.frontend.logmel import LogMel
from fastasc.frontend.paired import Paired
from fastasc.plots import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from fastasc.learning.model import Model

_MOST_COLUMNS = 2048
_RANGE_DECIBELS = 70
_INCHES_WIDE, _INCHES_A_LANE, _SPECTROGRAM_INCHES = 12, 0.22, 2.5
_MOST_MARKED_CHANGES = 60
"""More would hide the spectrogram."""


class Bar(NamedTuple):
    start: float
    end: float
    label: str
    parent: str | None
    confidence: float | None
    """Silence has none."""


class Spectrogram:
    """Log-mel frames in a fixed number of columns, which pair up whenever they are all in use."""

    def __init__(self, front_end: LogMel) -> None:
        self.front_end = front_end
        self._peaks = np.full((_MOST_COLUMNS, front_end.bands), -np.inf, np.float32)
        self._frames, self._frames_a_column = 0, 1

    def add(self, block: Floats) -> Floats:
        """Take the next frames, and hand them on. A column keeps its peak, so short sounds show."""
        positions = self._frames + np.arange(len(block))
        self._frames += len(block)
        while self._frames > _MOST_COLUMNS * self._frames_a_column:
            paired = np.maximum(self._peaks[::2], self._peaks[1::2])
            self._peaks = np.concatenate([paired, np.full_like(paired, -np.inf)])
            self._frames_a_column *= 2
        columns, firsts = np.unique(positions // self._frames_a_column, return_index=True)
        self._peaks[columns] = np.maximum(self._peaks[columns], np.maximum.reduceat(block, firsts))
        return block

    @property
    def decibels(self) -> Floats:
        """Columns × bands."""
        used = self._peaks[: -(-self._frames // self._frames_a_column)]
        return used * np.float32(1 / DECIBEL)

    @property
    def seconds_a_column(self) -> float:
        return self._frames_a_column * self.front_end.hop_length / self.front_end.sample_rate


class EventPlot:
    """Collects the frames of a recording from ``start`` to ``end`` seconds, to draw its events."""

    def __init__(self, model: Model, start: float, end: float) -> None:
        assert isinstance(model.front_end, LogMel)
        self._sound, self._start, self._end = Spectrogram(model.front_end), start, end
        self._parents = {line[0]: (*line, None)[1] for line in model.taxonomy.lineages}
        self._source, self._frames = model.recipe.source, 0

    def add(self, backend: Backend, block: Batch) -> Batch:
        """Take the next frames, and hand them on."""
        frames = backend.to_host(block.values)
        if isinstance(self._source, Paired):
            frames, _ = self._source.split(frames)
        times = (self._frames + np.arange(len(frames))) / self._sound.front_end.frame_rate
        self._frames += len(times)
        if (shown := (times >= self._start) & (times <= self._end)).any():
            self._sound.add(frames[shown])
        return block

    def draw(self, path: PathLike, title: str, events: Sequence[Event], seconds: float) -> None:
        if not len(self._sound.decibels):
            raise InputError(
                f"It lasts {seconds:g} s, so it has nothing to draw from {self._start:g} s."
            )
        bars = [
            Bar(event.start, event.end, event.label, self._parents[event.label], event.confidence)
            for event in events
            if event.end > self._start and event.start < self._end
        ]
        draw_timeline(path, title, self._sound, bars, (self._start, min(self._end, seconds)))


def draw_timeline(
    path: PathLike,
    title: str,
    sound: Spectrogram,
    bars: Sequence[Bar],
    span: tuple[float, float] | None = None,
) -> None:
    """A lane for each label that occurs, grouped by parent and shaded by confidence.

    ``span`` is the seconds that the spectrogram covers. By default the bars fill them.
    """
    parents = {bar.label: bar.parent for bar in bars}
    lanes = sorted(parents, key=lambda label: (parents[label] is None, parents[label], label))
    heights = (max(_INCHES_A_LANE * len(lanes), 1), _SPECTROGRAM_INCHES)
    start, end = span or (0, bars[-1].end)
    unit, seconds = (
        ("hours", 3600)
        if end - start > 7200
        else ("minutes", 60)
        if end - start > 300
        else ("s", 1)
    )
    with canvas.figure(path, _INCHES_WIDE, sum(heights) + 1) as figure:
        above, below = figure.subplots(2, sharex=True, height_ratios=heights)
        _draw_lanes(above, lanes, bars, seconds)
        names = ((parents[label], label) for label in lanes)
        captions = [" / ".join(map(canvas.caption, filter(None, name))) for name in names]
        above.set_yticks(range(len(lanes)), captions, fontsize=9)
        above.set_title(canvas.caption(title))
        _draw_spectrogram(below, sound, start, seconds)
        if len(bars) <= _MOST_MARKED_CHANGES:
            for bar in bars if span else bars[1:]:
                below.axvline(bar.start / seconds, color="white", linewidth=0.6, linestyle="--")
        below.set(xlim=(start / seconds, end / seconds), xlabel=f"Time ({unit})")


def _draw_lanes(axes: Axes, lanes: list[str], bars: Sequence[Bar], seconds: int) -> None:
    from matplotlib import colormaps
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import ListedColormap, Normalize

    # Neither a doubtful label nor silence may fade into the paper.
    blues = ListedColormap(colormaps["Blues"](np.linspace(0.2, 1, 64)))
    for lane, label in enumerate(lanes):
        own = [bar for bar in bars if bar.label == label]
        spans = [(bar.start / seconds, (bar.end - bar.start) / seconds) for bar in own]
        shades = ["0.6" if bar.confidence is None else blues(bar.confidence) for bar in own]
        axes.broken_barh(spans, (lane - 0.4, 0.8), color=shades, linewidth=0.3)
    axes.set(ylim=(max(len(lanes), 1) - 0.5, -0.5), axisbelow=True)
    axes.grid(axis="y", color="0.9")
    scale = ScalarMappable(Normalize(0, 1), blues)
    axes.figure.colorbar(scale, cax=axes.inset_axes((1.01, 0, 0.012, 1)), label="Confidence")


def _draw_spectrogram(axes: Axes, sound: Spectrogram, start: float, seconds: int) -> None:
    decibels, front_end = sound.decibels, sound.front_end
    end = start + len(decibels) * sound.seconds_a_column
    image = axes.imshow(
        decibels.T,
        cmap="magma",
        vmin=float(decibels.max()) - _RANGE_DECIBELS,
        origin="lower",
        aspect="auto",
        interpolation_stage="data",
        extent=(start / seconds, end / seconds, -0.5, front_end.bands - 0.5),
    )
    hertz = front_end.bank.filters.argmax(axis=1) * front_end.sample_rate / front_end.n_fft
    bands = np.linspace(0, front_end.bands - 1, 6).round().astype(int)
    axes.set_yticks(bands, [f"{hertz[band] / 1000:.2g}" for band in bands])
    axes.set_ylabel("Mel band (kHz)")
    axes.figure.colorbar(image, cax=axes.inset_axes((1.01, 0, 0.012, 1)), label="dB")
