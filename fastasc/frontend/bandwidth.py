"""Chooses a front end's sample rate and bands from the spectra of some of the training clips.

The band is widened for classes that can be told apart only above it, as bats can. It is narrowed
if some classes were recorded with less of it, or a model would learn the recorder as the class.
"""

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice, repeat
from pathlib import Path
from warnings import catch_warnings

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from fastasc.backend.cpu.backend import CpuBackend
from fastasc.backend.filters import DECIBEL, MelBank
from fastasc.backend.values import Clips
from fastasc.data.audio import DECODING_COST, open_audio
from fastasc.data.files import Sound
from fastasc.data.wording import some_of
from fastasc.errors import InputError
from fastasc.frontend.filters import PASSBAND, to_mel
from fastasc.frontend.logmel import LogMel

_STEP = 250
"""The width in hertz of the bands of a ``Spectrum``."""
_RATES = (32_000, 48_000, 96_000, 192_000, 384_000)
_CLIPS_A_CLASS, _CLIPS_IN_ALL, _FEWEST_CLIPS = 8, 80, 5
_SECONDS, _SECONDS_IF_LOSSY, _SECONDS_OF_SILENCE = 10, 2, 30
_LOWEST_EDGE, _EDGE_DROP = 3000, 22.0
"""No recorder stops below so many hertz. Where one stops, the level falls by so many decibels."""
_DITHER, _FAINTEST = -90.0, 50.0
"""A band is empty under that level, or so many decibels below the strongest."""
_PROMINENCE = 12.0
"""A peak rises by so many decibels."""
_ALIKE, _DISTINCT = 2.0, 4.0
"""In deviations: how far apart two classes' levels lie in the band that parts them best."""
_LEAST_DEVIATION = 2.0
_CLEAR_OF_EDGE = 0.85
"""A filter against aliasing already dulls what lies above this share of its edge."""
_TELEPHONE, _HIGHEST_TELEPHONE_EDGE, _BASS_DROP = (400.0, 3000.0), 5500, 11.0
"""The band that a telephone leaves flat. Its gentle filters seem to end well above that."""

type Decibels = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The long-term spectrum of a clip, in bands of ``_STEP`` up to half its sample rate."""

    sample_rate: float
    levels: Decibels
    """Re full scale: white noise has its own level in every band."""

    def share_below(self, hertz: float) -> float:
        """Of its energy."""
        powers = np.exp(self.levels * DECIBEL)
        return float(powers[: int(hertz // _STEP)].sum() / powers.sum())

    def edge(self, below: float) -> float:
        """Where its recorder or codec cut it off, in hertz, or else ``below``.

        A sound fades towards high frequencies. A filter against aliasing ends it within a
        kilohertz, and nothing comes back above that.
        """
        levels, span = self.levels, 1000 // _STEP
        for band in range(_LOWEST_EDGE // _STEP, min(int(below // _STEP), len(levels)) - span):
            before = np.median(levels[band - span - 1 : band])
            after = levels[band + span : int(below // _STEP)].max()
            fills_the_band = np.median(levels[: band - span]) > before - _EDGE_DROP
            is_empty = after < max(_DITHER, levels.max() - _FAINTEST)
            if before - after > _EDGE_DROP and fills_the_band and is_empty:
                drops = -np.diff(levels[band - 1 : band + span + 1])
                return _STEP * (band + int((drops > drops.max() / 3).argmax()))
        return min(self.sample_rate / 2, below)

    def highest_peak(self, above: float) -> float:
        """In hertz, the top of what rises out of the spectrum above a frequency, or else 0."""
        levels = self.levels[int(above // _STEP) // 2 :]
        if self.sample_rate <= 2 * above or len(levels) < 4:
            return 0
        valleys = np.minimum.accumulate(np.median(sliding_window_view(levels, 4), axis=1))
        least = np.maximum(valleys + _PROMINENCE, self.levels.max() - _FAINTEST)
        (peaks,) = (levels[3:] > least).nonzero()
        top = _STEP * (len(self.levels) - len(least) + peaks[-1] + 1) if len(peaks) else 0
        return top if top > above else 0


def fitted_to(
    front_end: LogMel,
    sounds: Mapping[str, Sequence[Sound]],
    channel: int | None = None,
    threads: int = 1,
) -> tuple[LogMel, str]:
    """The front end with the band that each label's sounds call for, and a sentence that says so.

    Its frames keep their length in seconds, and its bands their width in mels.
    """
    count = min(max(_CLIPS_IN_ALL // len(sounds), _FEWEST_CLIPS), _CLIPS_A_CLASS)
    # What is wrong with a file is reported when all are read.
    with catch_warnings(action="ignore"), ThreadPoolExecutor(threads) as pool:
        pending = {}
        for label, own in sounds.items():
            picks = np.linspace(0, len(own) - 1, min(count, len(own))).round().astype(int)
            pending[label] = pool.map(_spectrum, [own[pick] for pick in picks], repeat(channel))
        spectra = {label: heard for label in pending if (heard := [*filter(None, pending[label])])}

    top, reason = front_end.sample_rate / 2, ""
    if rates := _rates_needed(spectra, top):
        front_end = _resampled(front_end, max(rates.values()))
        reason = f", for what lies above {_khz(top)} in {some_of(map(repr, rates))}"
    elif edges := _edges(spectra, top):
        edge = min(edges.values())
        low, high, lack = 0.0, _CLEAR_OF_EDGE * edge, f"hold nothing above {_khz(edge)}"
        narrow = [label for label in edges if edges[label] <= _HIGHEST_TELEPHONE_EDGE]
        by_telephone = sum(_came_by_telephone(spectra[label]) for label in narrow)
        if 2 * by_telephone > len(narrow):
            low, high, lack = _TELEPHONE[0], min(high, _TELEPHONE[1]), "have a telephone's band"
        front_end = _up_to(replace(front_end, fmin=low, fmax=high), top)
        whose = (
            "the clips" if len(edges) == len(spectra) else f"clips of {some_of(map(repr, edges))}"
        )
        reason = f", as {whose} {lack}"
    start = f"from {_khz(front_end.fmin)} " if front_end.fmin else ""
    return front_end, (
        f"{front_end.bands} bands {start}up to "
        f"{_khz(front_end.fmax or front_end.sample_rate / 2)}, at a "
        f"sample rate of {_khz(front_end.sample_rate)}{reason}."
        + " --set sample_rate=HZ chooses otherwise."
        * bool(reason)
    )


def _rates_needed(spectra: Mapping[str, Sequence[Spectrum]], top: float) -> dict[str, int]:
    """For each class that has peaks above ``top``, and little else or a likeness to another."""
    rates, low = {}, int(top // _STEP)
    means, variances = _profiles(spectra, low)
    for place, (label, own) in enumerate(spectra.items()):
        peaks = [spectrum.highest_peak(top) for spectrum in own]
        if 2 * np.count_nonzero(peaks) < len(own):
            continue
        share = np.median([spectrum.share_below(top) for spectrum in own])
        # In deviations, how far each other class lies from it in their best band.
        deviations = np.sqrt((variances + variances[place]) / 2 + _LEAST_DEVIATION**2)
        distances = np.delete(np.nan_to_num(abs(means - means[place]) / deviations), place, axis=0)
        pairs = ((row[:low].max(), row[low:].max(initial=0)) for row in distances)
        below, above = min(pairs, default=(0, 0))
        if share < 0.1 or (below < _ALIKE and (above > _DISTINCT or share < 0.25)):
            enough = next(
                (rate for rate in _RATES if PASSBAND * rate / 2 >= max(peaks)), _RATES[-1]
            )
            rates[label] = min(enough, round(max(spectrum.sample_rate for spectrum in own)))
    return rates


def _profiles(spectra: Mapping[str, Sequence[Spectrum]], low: int) -> Decibels:
    """2 × classes × bands: the mean and the variance of the levels, re that of the ``low`` bands.

    They are NaN in the bands that some clip of the class lacks.
    """
    shared = [min(len(each.levels) for each in own) for own in spectra.values()]
    profiles = np.full((2, len(spectra), max(shared, default=0)), np.nan)
    for place, (own, bands) in enumerate(zip(spectra.values(), shared, strict=True)):
        levels = np.array([each.levels[:bands] - each.levels[:low].mean() for each in own])
        profiles[:, place, :bands] = levels.mean(axis=0), levels.var(axis=0)
    return profiles


def _came_by_telephone(spectra: Sequence[Spectrum]) -> bool:
    """Whether most clips, of a class that is known to stop early, lack their bass too."""
    return bool(np.median([each.levels[1] - each.levels[0] for each in spectra]) > _BASS_DROP)


def _edges(spectra: Mapping[str, Sequence[Spectrum]], top: float) -> dict[str, float]:
    """For each class most of whose clips stop well below ``top``, where they do.

    There are none if a class would lose nearly all its sound: then the band is what it is about.
    """
    edges = {}
    for label, own in spectra.items():
        edge = sorted(spectrum.edge(top) for spectrum in own)[len(own) // 2]
        if edge < PASSBAND * top:
            edges[label] = edge
    lowest = min(edges.values(), default=top)
    shares = (np.median([each.share_below(lowest) for each in own]) for own in spectra.values())
    return edges if all(share > 0.01 for share in shares) else {}


def _resampled(front_end: LogMel, rate: int) -> LogMel:
    factor = rate / front_end.sample_rate
    window = round(factor * front_end.win_length)
    wider = replace(
        front_end,
        sample_rate=rate,
        n_fft=1 << (window - 1).bit_length(),
        win_length=window,
        hop_length=round(factor * front_end.hop_length),
    )
    return _up_to(wider, front_end.sample_rate / 2)


def _up_to(front_end: LogMel, old_top: float) -> LogMel:
    """With as many bands as keep the width that they had up to ``old_top``."""
    mels = to_mel(front_end.fmax or front_end.sample_rate / 2) - to_mel(front_end.fmin)
    share = mels / to_mel(old_top)
    return replace(front_end, bands=3 * round(share * front_end.bands / 3))


def _spectrum(sound: Sound, channel: int | None) -> Spectrum | None:
    """Of the first seconds of sound. A bad file has none."""
    is_lossy = isinstance(sound, Path) and DECODING_COST.get(sound.suffix.lower(), 1) > 8
    with suppress(InputError, OSError):
        with open_audio(sound, channel) as audio:
            rate, seconds = audio.sample_rate, _SECONDS_IF_LOSSY if is_lossy else _SECONDS
            blocks = islice(audio.blocks(math.ceil(seconds * rate)), _SECONDS_OF_SILENCE // seconds)
            samples = next((block for block in blocks if np.ptp(block) > 1e-4), None)
        if samples is not None:
            frames = CpuBackend(threads=1).logmel(Clips.single(samples), _even_bank(rate)).values
            inner = frames[1:-2] if len(frames) > 4 else frames  # a cut end is heard as a click
            # The root mean square of the power lets brief calls count for more than its mean would.
            squares = np.exp(2 * inner.astype(np.float64)).mean(axis=0)
            return Spectrum(rate, np.log(squares) / (2 * DECIBEL))
    return None


@lru_cache(maxsize=8)
def _even_bank(sample_rate: float) -> MelBank:
    size = 1 << math.ceil(math.log2(4 * sample_rate / _STEP))
    bands = np.arange(size // 2 + 1) * sample_rate / size // _STEP
    members = bands == np.arange(sample_rate / 2 // _STEP)[:, None]
    filters = members / members.sum(axis=1, keepdims=True)
    window = np.blackman(size) / np.linalg.norm(np.blackman(size))
    return MelBank(window.astype(np.float32), size, filters.astype(np.float32))


def _khz(hertz: float) -> str:
    return f"{round(hertz / 1000, 2):g} kHz"
