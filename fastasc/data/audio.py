"""Decodes audio files to mono, a block at a time."""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile

from fastasc.backend.values import Floats
from fastasc.data import headers
from fastasc.data.files import FOREIGN_SUFFIXES
from fastasc.data.limits import HIGHEST_RATE, LOWEST_RATE, MOST_CHANNELS, require_count
from fastasc.errors import InputError

_FRAMES_PER_READ = 2**15
"""Few enough that the channels are mixed while they are in the cache."""
_LARGEST_SAMPLE = 1e12
"""Above this the power spectrum could overflow float32."""
_CANCELLED = 1e-3
"""The share of the channels' energy below which their mix is not worth classifying."""
_UNIMPLEMENTED = 18
"""libsndfile's error for a sound file in an encoding that it lacks, such as 64-bit integers."""
_NO_AUDIO = "The file has a header but no audio."


class _ForwardReader(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        """Else soundfile seeks after each read, which corrupts variable-rate MP3."""
        return False


class AudioFile:
    """An open file as one signal: the mean of its channels, or one of them, counted from 1."""

    def __init__(self, reader: soundfile.SoundFile, channel: int | None) -> None:
        require_count("Its sample rate", reader.samplerate, LOWEST_RATE, HIGHEST_RATE)
        require_count("Its number of channels", reader.channels, 1, MOST_CHANNELS)
        if channel is not None and not 1 <= channel <= reader.channels:
            raise InputError(f"There is no channel {channel}: the file has {reader.channels}.")
        if not reader.frames:
            raise InputError(_NO_AUDIO)
        self.sample_rate: int = reader.samplerate
        self._reader = reader
        self._is_16_bit = reader.subtype == "PCM_16"
        self._channels = slice(None) if channel is None else slice(channel - 1, channel)
        self.position = 0
        self._channel_energy = self._mix_energy = 0.0

    def blocks(self, size: int) -> Iterator[Floats]:
        """At least one block. Each but the last has ``size`` samples."""
        while len(block := self._read(size)):
            yield block
        if not self.position:
            raise InputError(_NO_AUDIO)
        if self._mix_energy < _CANCELLED * self._channel_energy:
            raise InputError(
                "Its channels cancel when they are mixed, since one is the other inverted. "
                "Use --channel 1 to read one alone."
            )

    def _read(self, size: int) -> Floats:
        mono = np.empty(min(size, self._reader.frames - self.position), np.float32)
        filled = 0
        while wanted := min(_FRAMES_PER_READ, len(mono) - filled):
            frames = self._decode(wanted)
            if not len(frames):
                break
            self._mix(frames[:, self._channels], mono[filled : filled + len(frames)])
            filled += len(frames)
            self.position += len(frames)
        return mono[:filled]

    def _decode(self, count: int) -> Floats:
        frames: Floats
        if self._is_16_bit:  # NumPy converts several times as fast as libsndfile
            frames = self._reader.read(count, "int16", always_2d=True).astype(np.float32)
            frames *= 2**-15
        else:
            frames = self._reader.read(count, "float32", always_2d=True)
        return frames

    def _mix(self, frames: Floats, mono: Floats) -> None:
        energy = _energy(frames)
        if not energy < _LARGEST_SAMPLE**2:
            frame = np.abs(frames).max(axis=1).argmax()  # both let a NaN win
            raise InputError(
                f"The sample at {(self.position + frame) / self.sample_rate:.3f} s is "
                "NaN, infinite or far too large. Repair the file, or cut that part out."
            )
        first, *others = frames.T
        mono[:] = first
        if others:
            for channel in others:
                mono += channel
            mono *= 1 / frames.shape[1]
            self._channel_energy += energy / frames.shape[1]
            self._mix_energy += _energy(mono)


@contextmanager
def open_audio(path: Path, channel: int | None = None) -> Iterator[AudioFile]:
    """Whatever is wrong with the file's content, now or while it is read, is an InputError."""
    if path.is_dir():
        raise InputError("There is no audio under this folder.")
    with path.open("rb") as file:
        if not file.seekable():
            raise InputError("It is a pipe. Save the audio to a file first.")
        if not file.peek(1):
            raise InputError("The file is empty.")
        if path.suffix.lower() == ".raw":
            raise InputError("Raw samples do not say their rate or format. Convert them to WAV.")
        if headers.is_stale(file):
            raise InputError(
                "Its header counts less audio than the file holds, as when a recorder loses "
                f"power. Repair it with: sox --ignore-length {shlex.quote(str(path))} repaired.wav"
            )
        try:
            with _ForwardReader(os.fsencode(path)) as reader:
                audio = AudioFile(reader, channel)
                yield audio
                if (
                    reader.subtype == "MPEG_LAYER_III"
                    and audio.position == reader.frames
                    and headers.misjudges_mp3(file, reader.frames, reader.samplerate)
                ):
                    raise InputError(
                        "Its bit rate varies and its header gives no length, so only a part of "
                        f"it can be read. {_how_to_convert(path)}"
                    )
        except soundfile.LibsndfileError as error:
            if path.suffix.lower() in (".csv", ".tsv", ".txt"):
                raise InputError(
                    "It is not audio. Name recordings or folders; `fastasc eval` takes manifests."
                ) from error
            if path.suffix.lower() in FOREIGN_SUFFIXES or error.code == _UNIMPLEMENTED:
                raise InputError(f"This format cannot be read. {_how_to_convert(path)}") from error
            raise InputError(
                "It is damaged, or not audio in a format that can be read "
                f"(libsndfile: {error.error_string.removeprefix('Error : ').rstrip('.')})."
            ) from error


def _how_to_convert(path: Path) -> str:
    command = shlex.join(["ffmpeg", "-i", str(path), str(path.with_suffix(".flac"))])
    return f"Convert it with: {command}"


def _energy(samples: Floats) -> float:
    # einsum, since a BLAS dot product would wake its own threads beside ours.
    flat = samples.reshape(-1)
    return float(np.einsum("i,i", flat, flat))
