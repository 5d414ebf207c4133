"""Reads samples from a stream that cannot seek and may never end: raw, or after a WAV header."""

import io
import struct
from dataclasses import dataclass
from typing import Any, BinaryIO

import soundfile
from numpy.typing import NDArray

from fastasc.data.audio import AudioFile
from fastasc.data.wording import some_of
from fastasc.errors import InputError

SAMPLE_FORMATS = {"u8": "PCM_U8", "s16": "PCM_16", "s24": "PCM_24", "s32": "PCM_32", "f32": "FLOAT"}
"""All are little-endian."""
_SAMPLE_BYTES = {"PCM_U8": 1, "PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4}
_ENDLESS = 2**63 - 1
_PLACEHOLDER_SIZES = 0x7FFF_0000
"""A program that writes WAV to a pipe claims a size of 0, or of at least this."""
_LONGEST_HEADER = 2**24
_OTHER_CONTAINERS = (b"fLaC", b"OggS", b"FORM", b"RF64", b"RIFX", b"caff", b".snd", b"ID3")
_ONLY_PCM = "Only plain samples can be streamed, raw or as WAV. Name the file, or convert it."


@dataclass
class _Reader:
    """As much of a ``SoundFile`` as an ``AudioFile`` uses."""

    stream: BinaryIO
    samplerate: int
    channels: int
    subtype: str
    frames: int = _ENDLESS
    unread: bytes = b""
    """What was taken from the stream to look for a header."""

    @property
    def frame_bytes(self) -> int:
        return self.channels * _SAMPLE_BYTES[self.subtype]

    def read(self, count: int, dtype: str, always_2d: bool) -> NDArray[Any]:
        size = count * self.frame_bytes
        data, self.unread = self.unread[:size], self.unread[size:]
        data += _take(self.stream, size - len(data))
        layout = (self.samplerate, self.channels, self.subtype, "LITTLE", "RAW")
        with soundfile.SoundFile(io.BytesIO(data), "r", *layout) as block:
            samples: NDArray[Any] = block.read(count, dtype, always_2d)
        return samples


def open_stream(
    stream: BinaryIO, rate: int | None, channels: int, sample_format: str, channel: int | None
) -> AudioFile:
    """A WAV header, if there is one, overrules ``rate``, ``channels`` and ``sample_format``."""
    if sample_format not in SAMPLE_FORMATS:
        raise InputError(f"The sample format {sample_format!r} is not {some_of(SAMPLE_FORMATS)}.")
    start = _take(stream, 12)
    if not start:
        raise InputError("No audio came.")
    if start.startswith(b"RIFF") and start.endswith(b"WAVE"):
        return AudioFile(_after_header(stream, start), channel)
    if start.startswith(_OTHER_CONTAINERS):
        raise InputError(_ONLY_PCM)
    if rate is None:
        raise InputError(
            "It has no WAV header, so give its --rate, and --channels and --sample-format "
            "unless it is mono s16."
        )
    reader = _Reader(stream, rate, channels, SAMPLE_FORMATS[sample_format], unread=start)
    return AudioFile(reader, channel)


def _after_header(stream: BinaryIO, header: bytes) -> _Reader:
    try:
        while True:
            name, size = struct.unpack("<4sI", chunk := _take(stream, 8))
            header += chunk
            if name == b"data" or len(header) + size > _LONGEST_HEADER:
                break
            header += _take(stream, size + size % 2)
        form = soundfile.info(io.BytesIO(header))
    except (struct.error, soundfile.LibsndfileError) as error:
        raise InputError("Its WAV header is damaged or cut short.") from error
    if form.subtype not in _SAMPLE_BYTES:
        raise InputError(_ONLY_PCM)
    reader = _Reader(stream, form.samplerate, form.channels, form.subtype)
    if 0 < size < _PLACEHOLDER_SIZES:  # tags may follow the samples
        reader.frames = size // reader.frame_bytes
    return reader


def _take(stream: BinaryIO, size: int) -> bytes:
    """Fewer bytes only at the end, though an unbuffered pipe gives what it has."""
    data = bytearray()
    while len(data) < size and (more := stream.read(size - len(data))):
        data += more
    return bytes(data)
