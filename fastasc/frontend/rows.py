"""The kinds of row that a predictor reads: frames, MFCCs, textures or multiscale contrasts."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastasc.backend.cepstra import DELTA_FRAMES, CepstrumLayout
from fastasc.backend.filters import DECIBEL
from fastasc.backend.multiscale import BACKGROUND_CELLS, MultiscaleLayout, Pool, Pools
from fastasc.backend.protocol import Backend
from fastasc.backend.texture import TextureLayout
from fastasc.backend.values import Clips, Floats, Indices
from fastasc.errors import InputError
from fastasc.frontend.blocks import Batch, Halo

EDGE_FRAMES = 2
"""At each end of a sound, so many frames may straddle the cut, which they hear as a click."""

WIDEST_PLAIN_ROW = 1024
"""Wider rows are embeddings, which take fewer steps to learn and have no room for a covariance."""


class Rows(ABC):
    """How frames become rows. ``fastasc.onnx.rows`` has each kind's graph."""

    dynamics = False
    """Whether a row ends with a texture's ``DYNAMICS``."""

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of values in a row."""

    @property
    @abstractmethod
    def decibel(self) -> Floats:
        """What is added to a row when the sound is 1 dB louder."""

    @property
    def stride(self) -> int:
        """The number of frames from one row to the next."""
        return 1

    @property
    def resolution(self) -> float:
        """The size of differences in a row that mean little, however steady the training sounds."""
        return 0.0

    def scale(self, inverse_deviations: Floats) -> Floats:
        """What a network multiplies a row by, once it is centred."""
        return inverse_deviations

    def halo(self) -> Halo:
        """A new halo of the frames that a row depends on."""
        return Halo()

    @abstractmethod
    def of(self, backend: Backend, frames: Batch) -> Batch:
        """The rows of a batch that has frames, and has passed through ``halo()``."""

    def step_halo(self, step: int, context: int) -> Halo:
        """A new halo for ``at_steps``, with steps of so many frames and so many rows of context."""
        own = self.halo()
        return Halo(own.before + context // 2, own.after + (context - 1) // 2, step, own.least)

    def at_steps(
        self, backend: Backend, frames: Floats, starts: Indices, lengths: Indices, context: int
    ) -> tuple[Clips, Indices, Indices]:
        """Rows for a timeline whose steps have these starts and lengths in ``frames``.

        With them come the start and the length of the run of rows that stands for each step.
        """
        return self.of(backend, Batch.single(frames)).clips, starts, lengths


@dataclass(frozen=True)
class Frames(Rows):
    """A row is a frame of ``dims`` values, as it is."""

    dims: int

    @property
    def width(self) -> int:
        return self.dims

    @property
    def decibel(self) -> Floats:
        return np.full(self.dims, DECIBEL, np.float32)

    def of(self, backend: Backend, frames: Batch) -> Batch:
        return frames.with_values(frames.values)


@dataclass(frozen=True)
class Embeddings(Frames):
    """A row is the mean of so many of a backbone's frames, ``pooled`` around its own.

    A frame may end in a ``texture``. A gain moves only that.
    """

    texture: "Textures | None" = None
    pooled: int = 1

    @cached_property
    def pools(self) -> Pools:
        return Pools((Pool("mean", range(self.dims), -(self.pooled // 2), self.pooled),))

    @property
    def decibel(self) -> Floats:
        known = self.texture.decibel if self.texture else np.empty(0, np.float32)
        return np.pad(known, (self.dims - len(known), 0))

    def scale(self, inverse_deviations: Floats) -> Floats:
        """Many of a backbone's units seldom fire, and their own deviation would blow them up."""
        width = self.dims - (self.texture.width if self.texture else 0)
        own, others = np.split(inverse_deviations, [width])
        return np.concatenate([1 / np.hypot(1 / own, np.mean(1 / own) / 2), others])

    def halo(self) -> Halo:
        return Halo(self.pooled // 2, (self.pooled - 1) // 2)

    def of(self, backend: Backend, frames: Batch) -> Batch:
        return frames.with_values(backend.pool_frames(frames.clips, self.pools).values)


@dataclass(frozen=True)
class Mfccs(Rows):
    """A row is a frame's MFCCs from c0 on, with their deltas and accelerations."""

    bands: int
    coefficients: int

    @cached_property
    def layout(self) -> CepstrumLayout:
        return CepstrumLayout(self.bands, self.coefficients)

    @property
    def width(self) -> int:
        return self.layout.width

    @property
    def decibel(self) -> Floats:
        return self.layout.level_direction * np.float32(DECIBEL)

    def halo(self) -> Halo:
        # At a clip's end the window of the deltas moves inwards, and so reaches further back.
        return Halo(DELTA_FRAMES - 1, DELTA_FRAMES // 2, least=DELTA_FRAMES)

    def of(self, backend: Backend, frames: Batch) -> Batch:
        return frames.with_values(backend.cepstra(frames.clips, self.layout))


@dataclass(frozen=True)
class Textures(Rows):
    """A row is the statistics of a ``window`` of so many frames. Windows overlap by half.

    The last window ends with the clip, and is the whole of a shorter clip. If every window touches
    an end, the last comes again without its edges, or a network would learn only sounds that click.
    """

    bands: int
    window: int
    exponent: float = 0.0
    """If not 0, the statistics are of the powers raised to this, in place of their logarithms."""
    dynamics: bool = False

    @cached_property
    def layout(self) -> TextureLayout:
        return TextureLayout(self.bands, self.exponent, self.dynamics)

    @property
    def width(self) -> int:
        return self.layout.width

    @property
    def decibel(self) -> Floats:
        return self.layout.level_direction * np.float32(DECIBEL)

    @property
    def stride(self) -> int:
        return -(-self.window // 2)

    @property
    def resolution(self) -> float:
        return 0.2

    def halo(self) -> Halo:
        return Halo(after=self.window, stride=self.stride)

    def of(self, backend: Backend, frames: Batch) -> Batch:
        windows, counts = self.windows(frames)
        return frames.with_values(backend.texture(windows, self.layout), counts)

    def windows(self, frames: Batch) -> tuple[Clips, Indices]:
        """The frames that each row sums up, and the number of rows of each clip."""
        starts: list[int] = []
        sizes: list[int] = []
        ends, stop, stride = [0], 0, self.stride
        for length in frames.lengths.tolist():
            size, first, stop = min(length, self.window), stop, stop + length
            if not frames.last:
                starts += range(0, length - frames.after, stride)
            elif length:
                starts += *range(first, stop - size, stride), stop - size
            sizes += [size] * (len(starts) - len(sizes))
            all_touch_an_end = frames.position + length - size <= stride
            if frames.last and all_touch_an_end and size > 4 * EDGE_FRAMES:
                starts.append(stop - size + EDGE_FRAMES)
                sizes.append(size - 2 * EDGE_FRAMES)
            ends.append(len(starts))
        windows, bounds = Clips(frames.values, np.array(starts), np.array(sizes)), np.array(ends)
        return windows, bounds[1:] - bounds[:-1]

    def step_halo(self, step: int, context: int) -> Halo:
        before = self.window + context // 2 * self.stride
        return Halo(before, self.window // 2 + (context - 1) // 2 * self.stride, step, self.window)

    def at_steps(
        self, backend: Backend, frames: Floats, starts: Indices, lengths: Indices, context: int
    ) -> tuple[Clips, Indices, Indices]:
        """A step is shorter than the stride, so it gets a window of its own, centred on it."""
        size, ones = min(self.window, len(frames)), np.ones_like(starts)
        neighbours = self.stride * (np.arange(context) - context // 2)
        centres = (starts + lengths // 2)[:, None] + neighbours
        firsts = (centres.ravel() - size // 2).clip(0, len(frames) - size)
        textures = backend.texture(Clips(frames, firsts, np.full_like(firsts, size)), self.layout)
        rows = Clips.packed(textures, context * ones)
        return rows, rows.starts + context // 2, ones


@dataclass(frozen=True)
class Multiscale(Rows):
    """A detector's row: how a ``cell`` of so many frames, and the cells around it, stand out.

    Row ``r`` is that of the frames from ``r * cell`` on. A clip's last cell may be short.
    """

    bands: int
    cell: int
    background_cells: int = BACKGROUND_CELLS

    @cached_property
    def layout(self) -> MultiscaleLayout:
        return MultiscaleLayout(self.bands, self.cell, self.background_cells)

    @property
    def width(self) -> int:
        return self.layout.width

    @property
    def decibel(self) -> Floats:
        return np.zeros(self.width, np.float32)

    @property
    def stride(self) -> int:
        return self.cell

    @property
    def resolution(self) -> float:
        return 0.02

    def halo(self) -> Halo:
        before, after = self.layout.halo
        return Halo(before * self.cell, after * self.cell, self.cell)

    def of(self, backend: Backend, frames: Batch) -> Batch:
        rows = self.layout.rows(frames.clips, backend.pool_frames, backend.contrasts).values
        first, lengths = (
            frames.before // self.cell,
            -(-(frames.lengths - frames.after) // self.cell),
        )
        return frames.with_values(rows[first : lengths.sum()], lengths - first)

    def step_halo(self, step: int, context: int) -> Halo:
        raise InputError("Multiscale rows have no timeline. Use `fastasc detect`.")
