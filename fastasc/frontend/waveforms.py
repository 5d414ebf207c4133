"""The front end as functions on NumPy or CuPy arrays. Each answers where its input lives."""

import numpy as np

from fastasc.backend import device_of, select_backend
from fastasc.backend.values import Array, Clips
from fastasc.errors import InputError
from fastasc.frontend.filters import mel_bank, polyphase


def logmel(
    samples: Array,
    sample_rate: float,
    *,
    n_fft: int = 1024,
    win_length: int = 640,
    hop_length: int = 320,
    n_mels: int = 40,
    fmin: float = 0.0,
    fmax: float | None = None,
    threads: int | None = None,
) -> Array:
    """Float32 frames × bands of a mono waveform, at its own rate. Lengths are in samples.

    This equals ``log(librosa.feature.melspectrogram(...) + 1e-10).T``.

    >>> logmel(np.zeros(16000), 16000).shape
    (51, 40)
    """
    bank = mel_bank(
        sample_rate,
        n_fft=n_fft,
        win_length=win_length,
        hop_length=hop_length,
        n_mels=n_mels,
        fmin=fmin,
        fmax=fmax,
    )
    return select_backend(device_of(samples), threads=threads).logmel(as_clip(samples), bank).values


def resample(
    samples: Array, sample_rate: float, target_rate: float, *, threads: int | None = None
) -> Array:
    """A mono waveform at another rate, as float32, with no delay and aliases 80 dB down.

    >>> resample(np.zeros(44100), 44100, 16000).shape
    (16000,)
    """
    backend = select_backend(device_of(samples), threads=threads)
    return backend.resample(as_clip(samples), polyphase(sample_rate, target_rate)).values


def as_clip(samples: Array) -> Clips:
    if device_of(samples) == "cpu":
        samples = np.asarray(samples)
    if not isinstance(samples.dtype, np.dtype) or samples.dtype.kind != "f":
        raise InputError(
            f"Samples must be NumPy or CuPy floats from -1 to 1, not {samples.dtype}. "
            "Divide integers by their full scale, such as 32768."
        )
    if samples.ndim != 1 or not samples.size:
        raise InputError(
            f"Samples must have one dimension and not be empty, but have shape {samples.shape}. "
            "Average the channels, or pick one."
        )
    return Clips.packed(samples.astype(np.float32, order="C", copy=False), [len(samples)])
