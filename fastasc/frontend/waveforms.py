"""The front end as functions on arrays. Each answers where its input lives, and in its kind.

Each takes one waveform, an array of clips × samples, or a list of waveforms of any lengths. A batch
is one call of the kernels, and gives an array with a first axis of clips, or a list.
"""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from numbers import Number

import numpy as np

from fastasc.backend import Device, select_backend
from fastasc.backend.arrays import adopt, as_float32, device_of, of_kind
from fastasc.backend.cepstra import MOST_COEFFICIENTS, CepstrumLayout
from fastasc.backend.filters import MelBank
from fastasc.backend.protocol import Backend
from fastasc.backend.values import Array, Clips
from fastasc.data.limits import require_count
from fastasc.errors import InputError
from fastasc.frontend.blocks import Batch
from fastasc.frontend.filters import mel_bank, polyphase, warn_of_empty_bands
from fastasc.frontend.logmel import DEFAULT_FRONT_END, LogMel

_MOST_CHANNELS = 8
"""An array with rows as short as this holds samples × channels, not clips × samples."""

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
    >>> [frames.shape for frames in logmel([[0.0] * 16000, [0.0] * 8000], 16000)]
    [(51, 40), (26, 40)]
    """
    bank = _bank(sample_rate, n_fft, win_length, hop_length, n_mels, fmin, fmax)
    return _by_clip(samples, threads, lambda backend, clips: backend.logmel(clips, bank))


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
    bank = _bank(sample_rate, n_fft, win_length, hop_length, n_mels, fmin, fmax)
    require_count(f"With {n_mels} bands, n_mfcc", n_mfcc, 1, min(n_mels, MOST_COEFFICIENTS))

    def cepstra(backend: Backend, clips: Clips) -> Clips:
        frames = backend.logmel(clips, bank)
        rows = backend.cepstra(frames, _cepstrum_layout(n_mels, n_mfcc))
        return replace(frames, values=rows if deltas else rows[:, :n_mfcc].copy())

    return _by_clip(samples, threads, cepstra)


def resample(
    samples: Array, sample_rate: float, target_rate: float, *, threads: int | None = None
) -> Array:
    """A mono waveform at another rate, as float32, with no delay and aliases 80 dB down.

    >>> resample([0.0] * 44100, 44100, 16000).shape
    (16000,)
    """
    taps = polyphase(sample_rate, target_rate)
    return _by_clip(samples, threads, lambda backend, clips: backend.resample(clips, taps))


def textures(
    samples: Array,
    sample_rate: float,
    *,
    front_end: LogMel = DEFAULT_FRONT_END,
    threads: int | None = None,
) -> Array:
    """The rows that the default recipe reads of a mono waveform, as float32 windows × 529.

    A row holds statistics of 4 s of log-mel frames, or of all of a shorter clip. Windows overlap
    by half. Another ``front_end`` with a texture, such as a model's, has its own sizes. A model
    drops digital silence first. This keeps it, so that clips of one length give one shape.

    >>> textures([0.0] * 160_000, 16000).shape
    (5, 529)
    """
    require_texture(front_end)

    def rows(backend: Backend, clips: Clips) -> Clips:
        frames = front_end.frames(backend, clips, sample_rate)
        return front_end.rows.of(backend, Batch(frames.values, frames.lengths)).clips

    return _by_clip(samples, threads, rows)


def require_texture(front_end: object) -> None:
    if not (isinstance(front_end, LogMel) and front_end.texture):
        raise InputError(
            f"front_end must be a LogMel with a texture, as LogMel(texture=200), not {front_end!r}."
        )


def as_waveform(samples: Array) -> Array:
    """Mono floats as a NumPy or CuPy array, uncopied. There may be none."""
    samples = _as_samples(samples)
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


def _as_samples(samples: Array) -> Array:
    if not isinstance(samples, np.ndarray) and isinstance(samples, str | os.PathLike):
        raise InputError(f"This takes samples, not a path. Read {samples} with soundfile.read.")
    samples = adopt(samples)
    if samples.dtype.kind != "f":
        raise InputError(
            f"Samples must be floats of a NumPy type, from -1 to 1, not {samples.dtype}. "
            "Divide integers by their full scale, such as 32768."
        )
    return samples


def _by_clip(
    samples: Array, threads: int | None, transform: Callable[[Backend, Clips], Clips]
) -> Array:
    """The transform of a waveform or a batch, in the same arrangement and kind of array."""
    if isinstance(samples, (list, tuple)) and samples and not isinstance(samples[0], Number):
        (device, *others) = set(map(device_of, samples))
        if others:
            raise InputError("The clips of a batch must all be on the CPU, or all on the GPU.")
        backend, arrays = _backend(device, threads), [*map(as_waveform, samples)]
        lengths = [*map(len, arrays)]
        if not all(lengths):
            raise InputError(f"Samples must not be empty, but clip {lengths.index(0)} is.")
        _require_no_channels((len(lengths), max(lengths)))
        joined = backend.concatenate([*map(as_float32, arrays)])
        results = transform(backend, Clips.packed(joined, lengths))
        values, edges = of_kind(samples[0], results.values), results.offsets.tolist()
        return [values[start:stop] for start, stop in pairwise(edges)]

    backend, values = _backend(device_of(samples), threads), _as_samples(samples)
    if values.ndim == 1 and len(values):
        return of_kind(samples, transform(backend, Clips.single(as_float32(values))).values)
    if values.ndim != 2:
        as_clip(values)  # which says what is wrong
    _require_no_channels(values.shape)
    count, length = values.shape
    clips = Clips.packed(as_clip(values.reshape(-1)).values, np.full(count, length))
    results = transform(backend, clips).values
    return of_kind(samples, results.reshape(count, -1, *results.shape[1:]))


@lru_cache(maxsize=8, typed=True)
def _cpu(threads: int | None) -> Backend:
    return select_backend("cpu", threads=threads)


def _backend(device: Device, threads: int | None) -> Backend:
    """Opening the CPU would be a tenth of a short call. The current GPU may change at any time."""
    return _cpu(threads) if device == "cpu" else select_backend(device, threads=threads)


def _require_no_channels(shape: tuple[int, ...]) -> None:
    if shape[1] <= _MOST_CHANNELS:
        raise InputError(
            f"Samples of shape {shape} look like samples × channels, but a batch is clips × "
            "samples. Average the channels, or pick one."
        )


def _bank(
    sample_rate: float,
    n_fft: int | None,
    win_length: int | None,
    hop_length: int,
    n_mels: int,
    fmin: float,
    fmax: float | None,
) -> MelBank:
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
    return bank
