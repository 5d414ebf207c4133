"""The tables with which the kernels take FFTs."""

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
    """Their product is ``size``, or else the length of Bluestein's convolution. Fours come last."""
    roots: Floats
    """For each radix in turn, a quarter of its DFT matrix and then each span's twiddles."""
    first_roots: NDArray[np.int32]
    places: NDArray[np.int32]
    """Where each bin ends up."""
    chirp: Floats
    chirp_spectrum: Floats
    """Like ``chirp``, empty unless ``size`` has a prime factor beyond the radices."""


@lru_cache(maxsize=16)
def plan_real_fft(n_fft: int) -> tuple[FftPlan, Floats]:
    """An even size is packed in pairs, whose FFT the roots turn into that of the samples."""
    plan = plan_fft(n_fft, n_fft // 2 + 1) if n_fft % 2 else plan_fft(n_fft // 2)
    return plan, as_columns(-1j * _turns(np.arange(plan.size) / n_fft))


def is_fast(size: int) -> bool:
    return _factorise(size, (*_FAST_RADICES, 7)) is not None


def plan_fft(size: int, bins: int | None = None) -> FftPlan:
    bins = bins or size
    padded, radices = size, _factorise(size, _RADICES)
    while radices is None:
        padded = max(padded + 1, size + bins - 1)
        radices = _factorise(padded, _FAST_RADICES)
    radices.sort(key=lambda radix: (radix == 4, -radix))  # the first stage needs no twiddles
    if 2 in radices and 4 in radices:  # one pass in place of two
        radices = [8, *(radix for radix in radices[:-1] if radix != 2)]

    # A span holds the bins that leave the same remainder when divided by the number of spans.
    roots, remainders = [], np.zeros(1, int)
    for radix in radices:
        spans, digits = len(remainders), np.arange(radix)
        half = digits[1 : radix // 2 + 1]
        twiddles = np.outer(remainders, digits[1:]) / (spans * radix)
        roots.append(np.append(_turns(np.outer(half, half) / radix), _turns(twiddles)))
        remainders = np.add.outer(remainders, digits * spans).ravel()

    chirp = spectrum = np.empty(0, complex)
    if padded > size:
        chirp = _turns(np.arange(size) ** 2 % (2 * size) / (2 * size))
        wrapped = np.concatenate([chirp[:bins], np.zeros(padded - size - bins + 1), chirp[:0:-1]])
        spectrum = np.fft.fft(wrapped.conj()) / padded

    return FftPlan(
        size=size,
        bins=bins,
        radices=np.array(radices, np.int32),
        roots=as_columns(np.concatenate([[], *roots])),
        first_roots=np.cumsum([0, *map(len, roots)], dtype=np.int32),
        places=remainders.argsort().astype(np.int32),
        chirp=as_columns(chirp),
        chirp_spectrum=as_columns(spectrum),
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


def as_columns(values: NDArray[np.complex128]) -> Floats:
    return values.astype(np.complex64).view(np.float32).reshape(-1, 2)
