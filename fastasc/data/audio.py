"""Decodes audio files to mono, a block at a time."""

import shlex
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from pathlib import Path

import numpy as np

from fastasc.backend.cpu.machine import Machine
from fastasc.backend.values import Floats
from fastasc.data import headers
from fastasc.data.files import InMemory, Sound, bytes_in
from fastasc.data.limits import LARGEST_SAMPLE
from fastasc.data.pcm import Layout, ReadInto
from fastasc.data.raw_file import RawFile
from fastasc.errors import InputError

_BYTES_PER_READ = 2**20
"""Few enough that the channels are mixed while they are in the cache."""
_CANCELLED = 1e-3
"""The share of the channels' energy below which their mix is not worth classifying."""
_EFFORT_PER_BYTE = {".flac": 8} | dict.fromkeys((".ogg", ".oga", ".opus", ".mp3"), 64)
_NO_AUDIO = "The file has a header but no audio."


class AudioFile:
    """An open file as one signal: the mean of its channels, or one of them, counted from 1."""

    def __init__(self, layout: Layout, read_into: ReadInto, channel: int | None) -> None:
        if channel is not None and channel not in range(1, layout.channels + 1):
            raise InputError(f"There is no channel {channel!r}: the file has {layout.channels}.")
        if not layout.frames:
            raise InputError(_NO_AUDIO)
        self.sample_rate = layout.sample_rate
        self.position = 0
        self._layout, self._read_into, self._channel = layout, read_into, channel
        self._channel_energy = self._mix_energy = 0.0

    def blocks(self, size: int, overlap: int = 0) -> Iterator[Floats]:
        """At least one block. Each but the last has ``size`` new samples.

        From the second on, they follow the last ``overlap`` samples of the block before.
        """
        kept: Floats = np.empty(0, np.float32)
        while self.position < self._layout.frames:
            block = self._read(min(size, self._layout.frames - self.position), after=kept)
            if len(block) == len(kept):
                break
            yield block
            kept = block[max(len(block) - overlap, 0) :]
        if not self.position:
            raise InputError(_NO_AUDIO)
        if self._mix_energy < _CANCELLED * self._channel_energy:
            raise InputError(
                "Its channels cancel when they are mixed, since one is the other inverted. "
                "Use --channel 1 to read one alone."
            )

    def _read(self, size: int, after: Floats) -> Floats:
        frame_bytes = self._layout.frame_bytes
        data = np.empty(min(size, _BYTES_PER_READ // frame_bytes) * frame_bytes, np.uint8).data
        mono = np.empty(len(after) + size, np.float32)
        filled = len(after)
        mono[:filled] = after
        while filled < len(mono):
            frames = self._read_into(data[: (len(mono) - filled) * frame_bytes]) // frame_bytes
            if not frames:
                break
            self._mix(data[: frames * frame_bytes], mono[filled : filled + frames])
            filled += frames
            self.position += frames
        return mono[:filled]

    def _mix(self, data: memoryview, mono: Floats) -> None:
        encoding, channels, channel = self._layout.encoding, self._layout.channels, self._channel
        apart, mixed = _cpu().kernels.mix_down(data, encoding, channels, channel, mono)
        if not apart * channels < LARGEST_SAMPLE**2:
            self._check_peaks(data)
        self._channel_energy += apart
        self._mix_energy += mixed

    def _check_peaks(self, data: memoryview) -> None:
        layout, channel = self._layout, self._channel
        frames = np.frombuffer(data, f"float{layout.encoding[1:]}").reshape(-1, layout.channels)
        peaks = np.abs(frames[:, [channel - 1]] if channel else frames).max(axis=1)
        if not peaks.max() < LARGEST_SAMPLE:
            frame = self.position + peaks.argmax()  # all three let a NaN win
            raise InputError(
                f"The sample at {frame / self.sample_rate:.3f} s is "
                "NaN, infinite or far too large. Repair it, or cut that part out."
            )


def open_audio(sound: Sound, channel: int | None = None) -> AbstractContextManager[AudioFile]:
    """Whatever is wrong with the content, now or while it is read, is an InputError."""
    if isinstance(sound, InMemory):
        return nullcontext(_as_float_file(sound, channel))
    return _open_file(sound, channel)


def _as_float_file(sound: InMemory, channel: int | None) -> AudioFile:
    def read_into(data: memoryview) -> int:
        room = np.frombuffer(data, np.float32)
        with np.errstate(over="ignore"):  # it is reported as infinite
            room[:] = samples[audio.position : audio.position + len(room)]
        return room.nbytes

    samples = sound.read()
    audio = AudioFile(Layout(sound.sample_rate or 0, 1, "f32", len(samples)), read_into, channel)
    return audio


@contextmanager
def _open_file(path: Path, channel: int | None) -> Iterator[AudioFile]:
    with RawFile(path) as file:
        if path.name.lower().endswith(".raw"):
            raise InputError("Raw samples do not say their rate or format. Convert them to WAV.")
        chunks = headers.chunks_of(file)
        if chunks and chunks.is_stale:
            raise InputError(
                "Its header counts less audio than the file holds, as when a recorder loses "
                f"power. Repair it with: sox --ignore-length {shlex.quote(str(path))} repaired.wav"
            )
        if chunks and chunks.layout:
            file.position = chunks.audio_start
            yield AudioFile(chunks.layout, file.read_into, channel)
        else:
            from fastasc.data.libsndfile import decoding

            with decoding(path, file.descriptor) as (layout, read_into):
                yield AudioFile(layout, read_into, channel)


def effort_of(sound: Sound) -> int:
    """Roughly how many bytes of WAV are as much work to read."""
    try:
        size = bytes_in(sound)
    except OSError:
        return 0  # it is reported when the file is opened
    return size * (_EFFORT_PER_BYTE.get(sound.suffix.lower(), 1) if isinstance(sound, Path) else 1)


@cache
def _cpu() -> Machine:
    """Files are unpacked here whichever device takes the samples."""
    return Machine(threads=1, fp32=True)
