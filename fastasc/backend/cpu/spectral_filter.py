"""A polyphase filter as the gains with which the kernels resample by FFT, where that is exact."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.cpu.fft_plan import FftPlan, as_columns, is_fast, plan_fft
from fastasc.backend.filters import Polyphase
from fastasc.backend.values import Floats

_UNIT = 160
"""Outputs. Blocks are whole units, so that they often end where frames do."""
_FEWEST_TAPS = 64
_LARGEST_SIZE = 2**14
_NEGLIGIBLE = 2**-20
"""Leaving out images with less gain errs about as much as summing the taps in float32 does."""
_MOST_IMAGES = 4
_ENOUGH_PHASES = 4 * _MOST_IMAGES


@dataclass(frozen=True, eq=False)
class SpectralFilter:
    """Overlap-save: each block of ``inputs`` samples gives ``outputs`` samples.

    They start the ``inverse`` of a spectrum whose bin ``k`` is the sum of ``gains[k]`` times the
    bins at ``sources[k]`` of ``forward``, which reads from ``lead`` samples before the block.
    """

    forward: FftPlan
    inverse: FftPlan
    sources: NDArray[np.int32]
    gains: Floats
    inputs: int
    outputs: int
    lead: int
    taps: int
    """How many neighbouring samples an output depends on."""


@lru_cache(maxsize=8)
def spectral_filter(polyphase: Polyphase) -> SpectralFilter | None:
    """None if the sizes would be slow, or the filter has too many images that matter."""
    up, down, taps = polyphase.up, polyphase.down, polyphase.taps.shape[1]
    overlap = _UNIT * math.ceil(taps * up / down / _UNIT)
    size, outputs = 4 * overlap, 3 * overlap
    input_size = size * down // up
    if _UNIT % up or taps < _FEWEST_TAPS or max(size, input_size) > _LARGEST_SIZE:
        return None
    if not (is_fast(size) and is_fast(input_size)):
        return None

    # All phases together are one filter at `up` times the input's rate.
    prototype = polyphase.taps[::-1].T.ravel().astype(np.float64) / up
    images = up * _bandwidth(prototype)
    if images > _MOST_IMAGES:
        return None
    aliases = min(int(images * input_size / size) + 1, down)
    # So narrow a filter needs few of its phases, and the FFT of all would slow a run's start.
    step = 1 if up % _ENOUGH_PHASES else up // _ENOUGH_PHASES
    response = np.fft.rfft(prototype[::step], up // step * input_size) * step

    # An inverse FFT is a forward one of the spectrum reversed, so row k is for frequency -k.
    half = aliases * size // 2
    bins = (half - np.arange(aliases * size).reshape(aliases, size).T) % (2 * half) - half
    gains = np.where(bins < 0, response[abs(bins)], response[abs(bins)].conj())
    gains *= np.exp(-2j * np.pi * bins * (up - 1) / (up * input_size)) / input_size
    forward = plan_fft(input_size)
    return SpectralFilter(
        forward,
        plan_fft(size),
        sources=np.ascontiguousarray(forward.places[bins % input_size]),
        gains=as_columns(gains.ravel()),
        inputs=outputs * down // up,
        outputs=outputs,
        lead=polyphase.lead,
        taps=taps,
    )


def outputs_together(polyphase: Polyphase) -> int:
    """A signal that is cut at a multiple of so many outputs is rounded as the whole is."""
    spectral = spectral_filter(polyphase)
    return 2 * spectral.outputs if spectral else polyphase.up


def _bandwidth(taps: NDArray[np.float64]) -> float:
    """The share of the spectrum beyond which the gain is negligible."""
    gains = np.abs(np.fft.rfft(taps, 1 << len(taps).bit_length()))
    return float(np.flatnonzero(gains > _NEGLIGIBLE).max(initial=0) / (len(gains) - 1))
