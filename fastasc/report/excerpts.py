"""Cuts excerpts from clips and recordings, each as an Ogg Vorbis sound and a PNG spectrogram."""

import io
import math
import struct
import zlib
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.filters import DECIBEL
from fastasc.backend.values import Floats
from fastasc.data.audio import AudioFile, open_audio
from fastasc.data.events import Event
from fastasc.data.excerpts import excerpts
from fastasc.data.files import Sound, holds_frames
from fastasc.data.frame_files import frame_blocks, shape_of
from fastasc.errors import InputError
from fastasc.frontend.filters import mel_bank
from fastasc.frontend.waveforms import logmel, resample

LONGEST_SECONDS = 10
_USUAL_RATE, _HIGHEST_AUDIBLE_RATE = 24_000, 48_000
_ULTRASOUND_SLOWING = 10
"""Ultrasound is played so many times slower, as bat detectors do."""
_LEAST_CONTEXT, _MOST_CONTEXT = 0.3, 1.0
"""The seconds heard on each side of an event, which are its own length if that is between them."""
_PEAK, _MOST_GAIN = 0.7, 30.0

_COLUMNS, _BANDS, _N_FFT = 256, 80, 2048
_MOST_FRAMES = 500
_RANGE_DECIBELS, _SHADES = 70, 24
_COLOURS = (
    *((13, 16, 33), (42, 32, 92), (116, 44, 122)),
    *((198, 70, 98), (246, 146, 72), (253, 240, 190)),
)
_PICTURE_BYTES, _VORBIS_HEADER_BYTES, _BITS_A_SAMPLE = 8000, 3500, 1.9
"""About what the parts of an excerpt take."""


class Span(NamedTuple):
    """A stretch of a recording, in seconds."""

    start: float
    end: float


@dataclass(frozen=True)
class Excerpt:
    picture: bytes
    sound: bytes = b""
    """Frames from a ``.npy`` file have no sound, and none of the facts below."""
    span: Span | None = None
    slowing: int = 1
    ticks: tuple[tuple[float, int], ...] = ()
    """For the frequency axis: a height from 0 to 1, and its hertz."""
    is_part: bool = False
    """Whether the clip or the event is longer than the excerpt."""


@dataclass(frozen=True)
class Cutter:
    """Makes excerpts that hold at least the band that a model hears."""

    model_rate: int
    channel: int | None = None

    @property
    def _rate(self) -> int:
        return max(self.model_rate, _USUAL_RATE)

    def expected_bytes(self, sound: Sound, event: Span | None) -> int:
        """About the size of the excerpt of a clip, or of an event in it, without making it."""
        if holds_frames(sound):
            frames, dims = shape_of(sound)
            return min(frames, _COLUMNS) * min(dims, 2 * _BANDS) // 2
        with open_audio(sound, self.channel) as audio:
            rate, seconds = min(audio.sample_rate, self._rate), self._longest(audio)
            start, end = self._around(event, audio) if event else (0, seconds)
            samples = min(end - start, audio.layout.frames / audio.sample_rate) * rate
        return _PICTURE_BYTES + _VORBIS_HEADER_BYTES + round(samples * _BITS_A_SAMPLE / 8)

    def of_clip(self, sound: Sound) -> Excerpt:
        """The whole clip, or of a long one its loudest stretch."""
        if holds_frames(sound):
            frames = next(frame_blocks(sound, dims=shape_of(sound)[1], size=_MOST_FRAMES))
            # Embeddings may have thousands of values, and a picture has room for few.
            return Excerpt(_png(_pooled(_pooled(frames, _COLUMNS).T, 2 * _BANDS).T))
        with open_audio(sound, self.channel) as audio:
            size = math.ceil(self._longest(audio) * audio.sample_rate / LONGEST_SECONDS)
            window: deque[tuple[float, Floats]] = deque(maxlen=LONGEST_SECONDS)
            most, first, loudest = -1.0, 0, []
            for index, block in enumerate(audio.blocks(size)):
                window.append((float(block @ block), block))
                energy = sum(own for own, _ in window)
                if energy > most or index < LONGEST_SECONDS:
                    most, first, loudest = energy, index + 1 - len(window), [*window]
        samples = np.concatenate([block for _, block in loudest])
        return self._excerpt(samples, first * size, audio, is_part=len(samples) < audio.position)

    def of_events(self, sound: Sound, events: Sequence[Span]) -> list[Excerpt]:
        """Each event with a little of what is around it. The recording is read once."""
        with open_audio(sound, self.channel) as audio:
            # Their labels are their positions, as the excerpts come in the order of their ends.
            wanted = [Event(*self._around(e, audio), str(n)) for n, e in enumerate(events)]
            found = {}
            for stretch, samples in excerpts(audio, wanted):
                index, first = int(stretch.label), math.floor(stretch.start * audio.sample_rate)
                is_part = stretch.end < events[index].end
                found[index] = self._excerpt(samples, first, audio, is_part=is_part)
        if len(found) < len(events):
            raise InputError("It ends before one of its events starts.")
        return [found[index] for index in range(len(events))]

    def _slowing(self, audio: AudioFile) -> int:
        is_ultrasound = min(audio.sample_rate, self._rate) > _HIGHEST_AUDIBLE_RATE
        return _ULTRASOUND_SLOWING if is_ultrasound else 1

    def _longest(self, audio: AudioFile) -> float:
        return LONGEST_SECONDS / self._slowing(audio)

    def _around(self, event: Span, audio: AudioFile) -> Span:
        slowing = self._slowing(audio)
        heard = min(max((event.end - event.start) * slowing, _LEAST_CONTEXT), _MOST_CONTEXT)
        start = max(event.start - heard / slowing, 0)
        return Span(start, min(event.end + heard / slowing, start + self._longest(audio)))

    def _excerpt(self, samples: Floats, first: int, audio: AudioFile, *, is_part: bool) -> Excerpt:
        """``samples`` are those of ``audio`` from the ``first`` on."""
        span = Span(first / audio.sample_rate, (first + len(samples)) / audio.sample_rate)
        rate, slowing = min(audio.sample_rate, self._rate), self._slowing(audio)
        if rate < audio.sample_rate:
            samples = resample(samples, audio.sample_rate, rate, threads=1)
        samples = samples * (_PEAK / max(float(np.abs(samples).max()), _PEAK / _MOST_GAIN))
        picture, ticks = _spectrogram(samples, rate // slowing)
        ticks = [(height, hertz * slowing) for height, hertz in ticks]
        return Excerpt(
            picture, _vorbis(samples, rate // slowing), span, slowing, (*ticks,), is_part
        )


def _vorbis(samples: Floats, rate: int) -> bytes:
    """Of the codecs that browsers play, libsndfile writes this one fastest."""
    import soundfile  # it is slow to import

    file = io.BytesIO()
    soundfile.write(file, samples, rate, format="OGG", subtype="VORBIS", compression_level=0.9)
    return file.getvalue()


def _spectrogram(samples: Floats, rate: int) -> tuple[bytes, list[tuple[float, int]]]:
    """A log-mel picture, and the heights of some round frequencies in it."""
    hop = max(math.ceil(len(samples) / _COLUMNS), 32)
    window = min(max(1 << (2 * hop).bit_length(), 256), _N_FFT)  # short sounds need short windows
    sizes = {"n_fft": _N_FFT, "win_length": window, "hop_length": hop, "n_mels": _BANDS}
    decibels = logmel(samples, rate, threads=1, **sizes) / DECIBEL
    centres = mel_bank(rate, **sizes).filters.argmax(axis=1) * rate / _N_FFT
    heights = (np.arange(_BANDS) + 0.5) / _BANDS
    ticks = [
        (round(float(np.interp(hertz, centres, heights)), 3), hertz)
        for hertz in (500, 2000, 8000)
        if hertz < centres[-4]
    ]
    return _png(decibels.clip(decibels.max() - _RANGE_DECIBELS)), ticks


def _pooled(values: Floats, most: int) -> Floats:
    """At most so many rows, each the maximum of its neighbours, so that short sounds show."""
    return np.maximum.reduceat(values, np.arange(0, len(values), math.ceil(len(values) / most)))


def _png(values: NDArray[np.floating]) -> bytes:
    """Frames × bands as a picture, with time to the right and the lowest band at the bottom."""
    low, high = np.percentile(values, (5, 100))
    shades = ((values.T[::-1] - low) * ((_SHADES - 1) / (high - low or 1))).round().clip(0)
    stops = np.linspace(0, _SHADES - 1, len(_COLOURS))
    palette = [np.interp(range(_SHADES), stops, own) for own in np.transpose(_COLOURS)]
    height, width = shades.shape
    lines = np.pad(shades.astype(np.uint8), ((0, 0), (1, 0)))  # a leading 0 is "no filter"
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 3, 0, 0, 0),  # 8 bits into a palette
        b"PLTE" + np.transpose(palette).astype(np.uint8).tobytes(),
        b"IDAT" + zlib.compress(lines.tobytes(), 3),
        b"IEND",
    )
    framed = ((len(c) - 4).to_bytes(4) + c + zlib.crc32(c).to_bytes(4) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)
