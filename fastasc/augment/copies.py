"""Degraded copies of training rows: the same sounds in other rooms, devices, codecs and noise.

They are made from log-mel frames, which costs a small part of what waveforms would. A window's
copies depend on nothing but its own sound, so a fold trains alike alone and beside others.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.cpu.backend import CpuBackend
from fastasc.backend.degradation import Degradations
from fastasc.backend.filters import DECIBEL
from fastasc.backend.protocol import Backend
from fastasc.backend.values import Clips, Floats, Indices, places_within
from fastasc.frontend.blocks import Batch
from fastasc.frontend.logmel import LogMel
from fastasc.frontend.rows import Textures
from fastasc.frontend.source import Source

# The share of the copies that each change reaches. A copy may have several, or none.
_PADDED, _IN_A_ROOM, _NOISY, _COLOURED, _LOW_PASSED, _HIGH_PASSED = 0.2, 0.25, 0.6, 0.25, 0.4, 0.25
_CROPPED, _REPEATED = 0.2, 0.2
_SHORTEST_CROP = 30
"""In frames."""
_NYQUIST = 8000
"""The cut-offs below suit this, in hertz. They grow with a wider front end."""
_FLICKERS = 2048
_COPIES_A_CALL = 256

type Values = NDArray[np.float64]


@dataclass(frozen=True)
class Augmentation:
    """Makes degraded copies of the textures of a log-mel front end."""

    front_end: LogMel
    textures: Textures
    early_copies: int
    """Of each of a clip's first two windows. Later windows bring variety of their own."""
    halved: bool = False
    """Whether half of the windows go without, so that a very large set needs less memory."""

    @classmethod
    def of(cls, source: Source, clips: int) -> Self | None:
        """For a training set of so many clips, or None if the source's rows are not textures."""
        if not (isinstance(source, LogMel) and isinstance(source.rows, Textures)):
            return None
        early_copies = 8 if clips <= 2000 else 4 if clips <= 10_000 else 1
        return cls(source, source.rows, early_copies, halved=clips > 20_000)

    def count(self, clips: float, rows: float) -> float:
        """About how many copies it makes of clips that have so many rows in all."""
        if self.early_copies == 1:
            return rows / (4 if self.halved else 2)
        early = min(rows, 2 * clips)
        return early * self.early_copies + (rows - early) * (self.early_copies // 4)

    def rows_of(self, backend: Backend, frames: Batch) -> Batch:
        """The rows of frames that have passed through their halo, with their ``copies``."""
        rows, (windows, counts) = self.textures.of(backend, frames), self.textures.windows(frames)
        places = frames.position // self.textures.stride + places_within(counts)
        copies = np.where(places < 2, self.early_copies, max(self.early_copies // 4, 1))
        copies[(places % 2 == 1) & (self.early_copies == 1)] = 0  # a large set has variety enough
        keys = _keys(backend.to_host(rows.values)[:, : self.textures.bands])
        copies[(keys % 2 == 1) & self.halved] = 0
        if not len(originals := np.arange(len(windows)).repeat(copies)):
            return rows
        keys = keys[originals] + places_within(copies).view(np.uint64)
        parts = []
        for start in range(0, len(keys), _COPIES_A_CALL):
            some = slice(start, start + _COPIES_A_CALL)
            changes = self.drawn(windows.take(originals[some]), keys[some])
            parts.append(backend.texture(backend.degrade(*changes), self.textures.layout))
        by_clip = np.diff(np.append(0, copies.cumsum())[counts.cumsum()], prepend=0)
        return replace(rows, copies=Batch(backend.concatenate(parts), by_clip))

    def drawn(self, windows: Clips, keys: NDArray[np.uint64]) -> tuple[Clips, Degradations]:
        """The part of each window that its copy holds, and what happens to it."""
        draws = _Draws(keys)
        # A model meets excerpts of its sounds, and sounds that go on or come again.
        least = np.minimum(_SHORTEST_CROP / windows.lengths, 1)
        shares = least ** (draws.chance(_CROPPED) * draws.uniform(0, 1))
        sizes = np.ceil(shares * windows.lengths).astype(np.int64)
        skipped = draws.whole(windows.lengths - sizes + 1)
        windows = Clips(windows.values, windows.starts + skipped, sizes)
        repeated = draws.chance(_REPEATED)
        periods = sizes + draws.chance(0.5) * draws.whole(sizes)

        # A padded sound has faint noise around it, and one in a room may have time to die away.
        # The window may then cut it off.
        longest, padded = self.textures.window, draws.chance(_PADDED)
        before, after = (padded * draws.whole(0.6 * longest) for _ in range(2))
        in_a_room = draws.chance(_IN_A_ROOM)
        reverberation_frames = draws.uniform(0.2, 1.8) * self.front_end.frame_rate
        after = after + (in_a_room & draws.chance(0.5)) * draws.whole(0.7 * reverberation_frames)
        after = np.minimum(after, longest - 1)  # or a short window could miss the sound
        lengths = np.minimum(before + windows.lengths + after, longest)
        first = draws.whole(before + windows.lengths + after - lengths + 1) - before
        starts, stops = first.clip(0), np.minimum(first + lengths, windows.lengths)
        repeated &= stops - starts == sizes  # the window holds all of it
        lengths += repeated * draws.whole(longest - lengths + 1)
        floor = np.where(padded, draws.uniform(-65, -15), draws.uniform(-100, -50))

        # Noise, from brown to white, passes through the device too.
        gains = self._gains(draws)
        colours = _powers(np.outer(draws.uniform(-6, 0), self._octaves))
        levels = draws.chance(_NOISY) * _powers(draws.uniform(-25, -4)) / (colours @ self._widths)
        noises = levels[:, None] * colours * gains + _powers(floor)[:, None]
        return Clips(windows.values, windows.starts + starts, stops - starts), Degradations(
            lengths=lengths,
            delays=starts - first,
            periods=np.where(repeated, periods, lengths),
            wets=(in_a_room * draws.uniform(0.4, 1.0)).astype(np.float32),
            decays=_powers(-60 / reverberation_frames).astype(np.float32),
            gains=gains.astype(np.float32),
            noises=noises.astype(np.float32),
            phases=draws.whole(_FLICKERS),
            flicker=self._flicker,
            widths=self._widths,
        )

    def _gains(self, draws: "_Draws") -> Values:
        """Copies × bands: the response of a microphone, and of a channel that limits the band."""
        orders, places = np.arange(1, 6), np.linspace(0, np.pi, len(self._octaves))
        ripples = np.stack([draws.uniform(-3.6, 3.6) for _ in orders], axis=1) / np.sqrt(orders)
        colour = _powers(
            draws.chance(_COLOURED)[:, None] * ripples @ np.cos(np.outer(orders, places))
        )

        # Half of all limits are those of telephones and of audio at 8 kHz. Codecs cut steeply.
        limited = draws.chance(_LOW_PASSED)
        narrow = limited & draws.chance(0.5)
        top = np.where(narrow, draws.uniform(3300, 4100), draws.uniform(2500, 7500))
        slope = np.where(draws.chance(0.4), draws.uniform(18, 60), draws.uniform(100, 600))
        above = slope[:, None] * (self._octaves - np.log2(top)[:, None])
        thin = draws.chance(np.where(narrow, 0.65, _HIGH_PASSED))
        bottom = draws.uniform(np.log2(120), np.log2(600))
        below = draws.uniform(6, 30)[:, None] * (bottom[:, None] - self._octaves)
        losses = (
            1 + limited[:, None] * _powers(above.clip(max=120)) + thin[:, None] * _powers(below)
        )
        return np.asarray(colour / losses)

    @cached_property
    def _octaves(self) -> Values:
        """The base-2 logarithm of each band's centre in hertz, scaled down to ``_NYQUIST``."""
        filters = self.front_end.bank.filters.astype(np.float64) + 1e-30
        hertz = np.linspace(0, min(self.front_end.sample_rate / 2, _NYQUIST), filters.shape[1])
        return np.log2((filters @ hertz / filters.sum(axis=1)).clip(1))

    @cached_property
    def _widths(self) -> Floats:
        widths = np.diff(2**self._octaves, prepend=0).clip(1)
        return np.asarray(widths / widths.sum(), np.float32)

    @cached_property
    def _flicker(self) -> Floats:
        """Of white noise, as this front end hears it: narrow bands vary more than wide ones."""
        bank = self.front_end.bank
        count = (_FLICKERS + 1) * min(bank.hop, bank.n_fft) + 2 * bank.n_fft
        noise = np.random.default_rng(0).standard_normal(count, np.float32)
        bank = replace(bank, hop=min(bank.hop, bank.n_fft))
        frames = CpuBackend(threads=1).logmel(Clips.single(noise), bank).values
        powers = np.exp(frames[(len(frames) - _FLICKERS) // 2 :][:_FLICKERS])
        return np.asarray(powers / powers.mean(axis=0))


class _Draws:
    """A stream of random numbers for each key, by SplitMix64. Each call gives one for every key."""

    def __init__(self, keys: NDArray[np.uint64]) -> None:
        self._states = _mixed(keys)

    def uniform(self, low: float, high: float | Indices | Values) -> Values:
        self._states += np.uint64(0x9E3779B97F4A7C15)
        return low + (high - low) * ((_mixed(self._states) >> np.uint64(11)) / 2.0**53)

    def whole(self, stop: float | Indices | Values) -> Indices:
        return self.uniform(0, stop).astype(np.int64)

    def chance(self, probability: float | Values) -> NDArray[np.bool_]:
        return self.uniform(0, 1) < probability


def _mixed(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    return bits ^ bits >> np.uint64(31)


def _keys(means: Floats) -> NDArray[np.uint64]:
    """A hash of each row's means, so coarse that another device's rounding seldom changes it."""
    keys = np.zeros(len(means), np.uint64)
    for column in np.rint(64 * means[:, :: -(-means.shape[1] // 12)].T).astype(np.int64):
        keys = _mixed(keys + column.view(np.uint64))
    return keys


def _powers(decibels: Values) -> Values:
    return np.exp(decibels * DECIBEL)
