"""Designs the filters that the backends apply: mel banks and polyphase resamplers."""

import math
import warnings
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.filters import MelBank, Polyphase
from fastasc.backend.values import Floats
from fastasc.data.limits import int_if_whole
from fastasc.errors import InputError

# Slaney's mel scale is linear up to a knee and logarithmic above it.
KNEE_HZ = 1000.0
KNEE_MEL = 15.0
MELS_PER_NEPER = 27 / math.log(6.4)

PASSBAND = 0.9
"""The share of the lower Nyquist frequency that resampling leaves untouched."""
STOPBAND_DB = 83.0
"""Kaiser's formulas are estimates: this gives 80 dB with a margin."""
LARGEST_TERM = 50_000
"""Of the ratio of two rates. A filter has about 105 taps for each unit of the larger term."""
LARGEST_FACTOR = 1000


@lru_cache(maxsize=16, typed=True)
def mel_bank(
    sample_rate: float,
    *,
    n_fft: int,
    win_length: int,
    hop_length: int,
    n_mels: int,
    fmin: float = 0.0,
    fmax: float | None = None,
    depth: float = math.inf,
) -> MelBank:
    """A periodic Hann window and Slaney's triangular filters of equal area, as in librosa.

    Lengths are in samples and frequencies in hertz. ``fmax`` defaults to half the sample rate.
    """
    _require_counts(n_fft=n_fft, win_length=win_length, hop_length=hop_length, n_mels=n_mels)
    if isinstance(sample_rate, str | None) or not 0 < sample_rate < math.inf:
        raise InputError(f"The sample rate must be positive, not {sample_rate!r}.")
    if win_length > n_fft:
        raise InputError(f"A window of {win_length} samples does not fit an n_fft of {n_fft}.")
    nyquist = sample_rate / 2
    fmax = nyquist if fmax is None else fmax
    if not 0 <= fmin < fmax <= nyquist:
        raise InputError(
            f"Mel bands from {fmin:g} to {fmax:g} Hz do not fit a sample rate of {sample_rate:g}: "
            f"use 0 <= fmin < fmax <= {nyquist:g}."
        )

    window = np.zeros(n_fft)
    margin = (n_fft - win_length) // 2
    window[margin : margin + win_length] = np.hanning(win_length + 1)[:-1] if win_length > 1 else 1

    edges = _to_hertz(np.linspace(to_mel(fmin), to_mel(fmax), n_mels + 2))[:, None]
    low, centre, high = edges[:-2], edges[1:-1], edges[2:]
    bins = np.arange(n_fft // 2 + 1) * (sample_rate / n_fft)
    triangles = np.minimum((bins - low) / (centre - low), (high - bins) / (high - centre))
    filters = triangles.clip(0) * 2 / (high - low)
    return MelBank(_frozen(window), int(hop_length), _frozen(filters), depth)


def warn_of_empty_bands(bank: MelBank) -> None:
    """A band that is narrower than the FFT's bins may hold none, and then carries nothing."""
    if empty := bank.empty_bands:
        warnings.warn(
            f"{empty} of the {bank.bands} mel bands are empty, as they fall between the bins of "
            f"an FFT of {bank.n_fft}. Use fewer bands, or a larger n_fft.",
            stacklevel=4,
        )


@lru_cache(maxsize=16)
def mirrored(bank: MelBank, share: float) -> MelBank:
    """The bank for audio that had only ``share`` of its sample rate, and so lacks the top bands.

    Left empty, they would lie far outside all that a network has seen. Each reads its mirror image
    among the others instead, 6 dB an octave quieter, as most sounds are.
    """
    heard = int(np.sum(bank.spans[:, 1] <= share * (1 + PASSBAND) / 2 * bank.n_fft / 2))
    if not heard:
        return bank
    sources = np.pad(np.arange(heard), (0, bank.bands - heard), "reflect")
    centres = bank.filters.argmax(axis=1).clip(1)
    gains = (centres[sources] / centres) ** 2
    return replace(bank, filters=_frozen(bank.filters[sources] * gains[:, None]))


@lru_cache(maxsize=8, typed=True)
def polyphase(sample_rate: float, target_rate: float) -> Polyphase:
    """A Kaiser-windowed sinc with no delay, whose aliases and images are at least 80 dB down.

    The ratio is exact for all rates up to 50 kHz and all usual ones above. Any other is rounded,
    by at most 10 parts in a million, to keep the filter small.
    """
    _require_counts(sample_rate=int_if_whole(sample_rate), target_rate=int_if_whole(target_rate))
    slower, faster = sorted((int(sample_rate), int(target_rate)))
    if faster > LARGEST_FACTOR * slower:
        raise InputError(
            f"Cannot resample from {sample_rate} to {target_rate} Hz: "
            f"the rates must be within a factor of {LARGEST_FACTOR}."
        )
    ratio = Fraction(slower, faster).limit_denominator(LARGEST_TERM)
    if ratio == 1:
        return Polyphase(_frozen(np.ones((1, 1))), down=1, lead=0)
    up, down = (ratio if target_rate < sample_rate else 1 / ratio).as_integer_ratio()

    # Frequencies are in half-cycles, and times in samples, of the input.
    stop = min(1, up / down)
    cutoff, transition = stop * (1 + PASSBAND) / 2, stop * (1 - PASSBAND)
    reach = math.ceil((STOPBAND_DB - 7.95) / (2.285 * math.pi * transition) / 2)
    lead = reach - 1
    times = np.arange(2 * reach) - lead - np.arange(up)[:, None] / up
    # The Bessel function is slow and the window smooth, so a table of it serves every phase.
    kaiser = np.kaiser(8193, 0.1102 * (STOPBAND_DB - 8.7))
    taps = np.interp(times, np.linspace(-reach, reach, len(kaiser)), kaiser)
    taps *= cutoff * np.sinc(cutoff * times)
    return Polyphase(_frozen(taps), down, lead)


def to_mel(hertz: float) -> float:
    if hertz < KNEE_HZ:
        return hertz * KNEE_MEL / KNEE_HZ
    return KNEE_MEL + MELS_PER_NEPER * math.log(hertz / KNEE_HZ)


def _to_hertz(mels: NDArray[np.float64]) -> NDArray[np.float64]:
    above_knee = np.exp((mels - KNEE_MEL) / MELS_PER_NEPER)
    return KNEE_HZ * np.where(mels < KNEE_MEL, mels / KNEE_MEL, above_knee)


def _require_counts(**counts: object) -> None:
    for name, count in counts.items():
        if not isinstance(count, Integral) or int(count) < 1:
            raise InputError(f"{name} must be a whole number of at least 1, not {count!r}.")


def _frozen(values: NDArray[np.float64]) -> Floats:
    """Callers share what the caches hold, so none may change it."""
    frozen = values.astype(np.float32)
    frozen.flags.writeable = False
    return frozen
