"""The front end as functions on arrays. Each answers where its input lives, and in its kind."""

import os
from functools import lru_cache

from fastasc.backend import select_backend
from fastasc.backend.arrays import adopt, as_float32, device_of, of_kind
from fastasc.backend.cepstra import MOST_COEFFICIENTS, CepstrumLayout
from fastasc.backend.values import Array, Clips
from fastasc.data.limits import require_count
from fastasc.errors import InputError
from fastasc.frontend.filters import mel_bank, polyphase, warn_of_empty_bands

_cepstrum_layout = lru_cache(maxsize=16)(CepstrumLayout)


def logmel(
    samples: Array,
    sample_rate: float,
    *,
    n_fft: int | None = None,
    win_length: int | None = None,
    hop_length: int = 320,
    n_mels: int = 40,
    fmin: float = 0.0,
    fmax: float | None = None,
    threads: int | None = None,
) -> Array:
    """The log-mel spectrogram of a mono waveform at its own rate, as float32 frames × bands.

    It equals ``log(librosa.feature.melspectrogram(...) + 1e-10).T``. Lengths are in samples, and
    frequencies in hertz. By default, a window of 640 samples is padded to an FFT of 1,024. If only
    ``n_fft`` is given, the window is as long as that, as in librosa.

    >>> logmel([0.0] * 16000, 16000).shape
    (51, 40)
    """
    if win_length is None:
        win_length = 640 if n_fft is None else n_fft
    bank = mel_bank(
        sample_rate,
        n_fft=1024 if n_fft is None else n_fft,
        win_length=win_length,
        hop_length=hop_length,
        n_mels=n_mels,
        fmin=fmin,
        fmax=fmax,
    )
    warn_of_empty_bands(bank)
    backend = select_backend(device_of(samples), threads=threads)
    return of_kind(samples, backend.logmel(as_clip(samples), bank).values)


def mfcc(
    samples: Array,
    sample_rate: float,
    *,
    n_mfcc: int = 20,
    deltas: bool = True,
    n_fft: int | None = None,
    win_length: int | None = None,
    hop_length: int = 320,
    n_mels: int = 40,
    fmin: float = 0.0,
    fmax: float | None = None,
    threads: int | None = None,
) -> Array:
    """For each frame of ``logmel``: the coefficients from c0 on, their deltas and accelerations.

    They equal ``librosa.feature.mfcc`` of the log-mel in decibels, which no peak limits, and
    ``librosa.feature.delta`` over nine frames.

    >>> mfcc([0.0] * 16000, 16000).shape, mfcc([0.0] * 16000, 16000, deltas=False).shape
    ((51, 60), (51, 20))
    """
    frames = logmel(
        adopt(samples),
        sample_rate,
        n_fft=n_fft,
        win_length=win_length,
        hop_length=hop_length,
        n_mels=n_mels,
        fmin=fmin,
        fmax=fmax,
        threads=threads,
    )
    require_count(f"With {n_mels} bands, n_mfcc", n_mfcc, 1, min(n_mels, MOST_COEFFICIENTS))
    backend = select_backend(device_of(samples), threads=threads)
    rows = backend.cepstra(Clips.single(frames), _cepstrum_layout(n_mels, n_mfcc))
    return of_kind(samples, rows if deltas else rows[:, :n_mfcc].copy())


def resample(
    samples: Array, sample_rate: float, target_rate: float, *, threads: int | None = None
) -> Array:
    """A mono waveform at another rate, as float32, with no delay and aliases 80 dB down.

    >>> resample([0.0] * 44100, 44100, 16000).shape
    (16000,)
    """
    backend = select_backend(device_of(samples), threads=threads)
    resampled = backend.resample(as_clip(samples), polyphase(sample_rate, target_rate))
    return of_kind(samples, resampled.values)


def as_waveform(samples: Array) -> Array:
    """Mono floats as a NumPy or CuPy array, uncopied. There may be none."""
    if isinstance(samples, str | os.PathLike):
        raise InputError(f"This takes samples, not a path. Read {samples} with soundfile.read.")
    samples = adopt(samples)
    if samples.dtype.kind != "f":
        raise InputError(
            f"Samples must be floats of a NumPy type, from -1 to 1, not {samples.dtype}. "
            "Divide integers by their full scale, such as 32768."
        )
    if samples.ndim != 1:
        raise InputError(
            f"Samples must have one dimension, but have shape {samples.shape}. "
            "Average the channels, or pick one."
        )
    return samples


def as_clip(samples: Array) -> Clips:
    samples = as_waveform(samples)
    if not len(samples):
        raise InputError("Samples must not be empty.")
    return Clips.single(as_float32(samples))
