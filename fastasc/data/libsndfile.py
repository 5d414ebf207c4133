"""Decodes all but plain WAV, through soundfile, and explains what that cannot read."""

import mmap
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile

from fastasc.data.files import FOREIGN_SUFFIXES
from fastasc.data.pcm import Layout, ReadInto
from fastasc.errors import InputError

_UNIMPLEMENTED = 18
"""libsndfile's error for a sound file in an encoding that it lacks, such as 64-bit integers."""
_INTEGERS = {"PCM_16": ("s16", "int16"), "PCM_24": ("s32", "int32"), "PCM_32": ("s32", "int32")}
"""The kernel turns these into floats several times as fast as libsndfile."""

_MP3_FRAME = rb"(?P<sync>\xff[\xe2\xe3\xf2\xf3\xfa\xfb])(?P<rates>.)(?P<rest>.{40})"
_MP3_PADDED = 0b10


class _ForwardReader(soundfile.SoundFile):  # type: ignore[misc]
    def __init__(self, path: Path) -> None:
        super().__init__(os.fsencode(path))
        encoding, self._dtype = _INTEGERS.get(self.subtype, ("f32", "float32"))
        self.layout = Layout(self.samplerate, self.channels, encoding, self.frames)
        self.decoded = 0

    def seekable(self) -> bool:
        """Else soundfile seeks after each read, which corrupts variable-rate MP3."""
        return False

    def read_into(self, data: memoryview) -> int:
        # An error's traceback keeps soundfile's hold on its buffer, and CPython crashes if it
        # collects a memoryview that is held. Behind an array, it is never collected first.
        frames: int = self.buffer_read_into(np.frombuffer(data, np.uint8), self._dtype)
        self.decoded += frames
        return frames * self.layout.frame_bytes


@contextmanager
def decoding(path: Path, descriptor: int) -> Iterator[tuple[Layout, ReadInto]]:
    """``descriptor`` is ``path``, opened."""
    try:
        with _ForwardReader(path) as reader:
            yield reader.layout, reader.read_into
            if (
                reader.subtype == "MPEG_LAYER_III"
                and reader.decoded == reader.frames
                and _misjudges_mp3(descriptor, reader.frames, reader.samplerate)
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


def _misjudges_mp3(descriptor: int, samples: int, sample_rate: int) -> bool:
    """Whether ``samples`` was guessed from the first frame's bit rate, though the rate varies."""
    with mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ) as content:
        tag_size = sum(byte << 7 * place for place, byte in enumerate(content[9:5:-1]))
        start = 10 + tag_size if content[:3] == b"ID3" else 0
        first = re.search(_MP3_FRAME, content[start : start + 2**16], re.DOTALL)
        if first is None or re.search(rb"Xing|Info", first["rest"]):
            return False
        (rates,) = first["rates"]
        either_padding = re.escape(bytes([rates & ~_MP3_PADDED, rates | _MP3_PADDED]))
        alike = len(re.findall(first["sync"] + b"[%s]" % either_padding, content))
    samples_per_frame = 1152 if sample_rate >= 32000 else 576
    return (alike + 1) * samples_per_frame < 0.95 * samples


def _how_to_convert(path: Path) -> str:
    command = shlex.join(["ffmpeg", "-i", str(path), str(path.with_suffix(".flac"))])
    return f"Convert it with: {command}"
