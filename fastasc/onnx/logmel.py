"""Log-mel frames in ONNX.

The Fourier transform is two matrix products. In onnxruntime that is several times as quick as the
STFT operator, and far more exact at sizes that are not powers of two.
"""

import math

import numpy as np

from fastasc.backend.filters import LOG_FLOOR, MelBank
from fastasc.onnx.graph import Tensor, in_blocks

_SAMPLES_PER_BLOCK = 2**16
_LARGEST_MATRIX = 2**23


def logmel(waveform: Tensor, bank: MelBank) -> Tensor:
    """Frames × bands. An empty waveform gives one frame."""
    n_fft, hop = bank.n_fft, bank.hop
    frames = (waveform.length - n_fft % 2).op("Max", 0) // hop + 1
    # Whole hops are far quicker to gather than single samples.
    hops_per_frame = -(-n_fft // hop)
    beyond = (frames + hops_per_frame) * hop - waveform.length - n_fft // 2
    hops = waveform.pad(n_fft // 2, beyond).reshape(-1, hop)

    def transform(frame: Tensor) -> Tensor:
        samples = hops.take(frame + np.arange(hops_per_frame)).reshape(0, -1)[:, :n_fft]
        logs = (_mel_power(samples * bank.window, bank) + LOG_FLOOR).op("Log")
        return logs.op("Max", logs.max(axis=1).reshape(-1, 1) - bank.depth)

    return in_blocks(transform, frames.arange(), _SAMPLES_PER_BLOCK // max(n_fft, hop), bank.bands)


def _mel_power(frames: Tensor, bank: MelBank) -> Tensor:
    """One step of Cooley and Tukey's FFT, with the frames as columns so that nothing is shuffled.

    For ``n = p q``, sample ``a q + b`` and bin ``c + p d``, the first product sums over ``a`` for
    each ``c``, and the second over ``b``. Real and imaginary parts are rows of their own.
    """
    n, bins = bank.n_fft, bank.filters.shape[1]
    p = max(factor for factor in range(1, math.isqrt(n) + 1) if n % factor == 0)
    q = n // p
    if 2 * n * q > _LARGEST_MATRIX:  # a large size with no good factors
        spectra = frames.astype(np.float64).reshape(0, n, 1).op("DFT", onesided=1)
        return (spectra * spectra).sum(axis=2).astype(np.float32) @ bank.filters.T

    c, b, d = np.arange(p), np.arange(q), np.arange(-(-bins // p))
    bin_at = c[:, None] + p * d
    over_a = np.exp(-2j * np.pi / p * np.outer(c, c))
    over_b = np.exp(-2j * np.pi / n * bin_at[..., None] * b)
    first = np.stack([over_a.real, over_a.imag], axis=1).reshape(2 * p, p)
    second = np.block([[over_b.real, -over_b.imag], [over_b.imag, over_b.real]])
    filters = np.pad(bank.filters, ((0, 0), (0, p)))[:, np.tile(bin_at, 2).ravel()]

    partial = frames.like(first) @ frames.op("Transpose").reshape(p, -1)
    parts = (frames.like(second) @ partial.reshape(p, 2 * q, -1)).reshape(filters.shape[1], -1)
    return (frames.like(filters) @ (parts * parts)).op("Transpose")
