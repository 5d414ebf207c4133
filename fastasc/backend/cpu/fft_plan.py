"""The tables with which the kernels take the FFT of real frames."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastasc.backend.values import Floats

_FAST_RADICES = (4, 2, 3, 5)
_RADICES = (*_FAST_RADICES, *range(7, 98, 2))
"""Beyond these, Bluestein's convolution is faster than a butterfly of quadratic cost."""


@dataclass(frozen=True, eq=False)
class FftPlan:
    """The first ``bins`` bins of a complex FFT of ``size`` points.

    Complex tables have two columns, real and imaginary.
    """

    size: int
    bins: int
    radices: NDArray[np.int32]
    """Their product is ``size``, or else the length of Bluestein's convolution."""
    roots: Floats
    """For each radix in turn, a quarter of its DFT matrix and then its butterflies' twiddles."""
    first_roots: NDArray[np.int32]
    places: NDArray[np.int32]
    """Where each bin ends up."""
    chirp: Floats
    chirp_spectrum: Floats
    """Like ``chirp``, empty unless ``size`` has a prime factor beyond the radices."""
    split_roots: Floats
    """What turns the FFT of pairs of samples into that of the samples."""


@lru_cache(maxsize=16)
def plan_real_fft(n_fft: int) -> FftPlan:
    size, bins = (n_fft, n_fft // 2 + 1) if n_fft % 2 else (n_fft // 2, n_fft // 2)
    padded, radices = size, _factorise(size, _RADICES)
    while radices is None:
        padded = max(padded + 1, size + bins - 1)
        radices = _factorise(padded, _FAST_RADICES)
    if 2 in radices and 4 in radices:  # one pass in place of two
        radices = [*(radix for radix in radices[1:] if radix != 2), 8]

    roots, places, span = [], np.zeros(1, np.int32), padded
    for radix in radices:
        gap, digits = span // radix, np.arange(radix, dtype=np.int32)
        half = digits[1 : radix // 2 + 1]
        matrix, twiddles = np.outer(half, half) / radix, np.outer(range(gap), digits[1:]) / span
        roots.append(np.append(_turns(matrix), _turns(twiddles)))
        places, span = np.add.outer(digits * gap, places).ravel(), gap

    chirp = spectrum = np.empty(0, complex)
    if padded > size:
        chirp = _turns(np.arange(size) ** 2 % (2 * size) / (2 * size))
        wrapped = np.concatenate([chirp[:bins], np.zeros(padded - size - bins + 1), chirp[:0:-1]])
        spectrum = np.fft.fft(wrapped.conj()) / padded

    return FftPlan(
        size=size,
        bins=bins,
        radices=np.array(radices, np.int32),
        roots=_columns(np.concatenate([[], *roots])),
        first_roots=np.cumsum([0, *map(len, roots)], dtype=np.int32),
        places=places,
        chirp=_columns(chirp),
        chirp_spectrum=_columns(spectrum),
        split_roots=_columns(-1j * _turns(np.arange(size // 2 + 1) / n_fft)),
    )


def _factorise(size: int, candidates: tuple[int, ...]) -> list[int] | None:
    radices = []
    for radix in candidates:
        while size % radix == 0:
            radices.append(radix)
            size //= radix
    return radices if size == 1 else None


def _turns(fractions: ArrayLike) -> NDArray[np.complex128]:
    return np.exp(-2j * np.pi * np.asarray(fractions, np.complex128)).ravel()


def _columns(values: NDArray[np.complex128]) -> Floats:
    return values.astype(np.complex64).view(np.float32).reshape(-1, 2)
