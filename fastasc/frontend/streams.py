"""Reads samples from a stream that cannot seek and may never end: raw, or after a WAV header."""

import struct
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from fastasc.data.audio import AudioFile
from fastasc.data.headers import audio_bytes_in_rf64, plain_layout
from fastasc.data.pcm import Layout
from fastasc.data.wording import some_of
from fastasc.errors import InputError

STREAM = Path("-")
"""The path of a stream."""

SAMPLE_FORMATS = ("u8", "s16", "s24", "s32", "f32")
"""All are little-endian."""
_ENDLESS = 2**63 - 1
_PLACEHOLDER_SIZES = 0x7FFF_0000
"""A program that writes WAV to a pipe claims a size of 0, or of at least this."""
_LONGEST_HEADER = 2**24
_OTHER_CONTAINERS = (b"fLaC", b"OggS", b"FORM", b"RIFX", b"caff", b".snd", b"ID3")
_ONLY_PCM = "Only plain samples can be streamed, raw or as WAV. Name the file, or convert it."


@dataclass
class _Reader:
    stream: BinaryIO
    unread: bytes = b""
    """What was taken from the stream to look for a header."""

    def read_into(self, out: memoryview) -> int:
        data, self.unread = self.unread[: len(out)], self.unread[len(out) :]
        data += _take(self.stream, len(out) - len(data))
        out[: len(data)] = data
        return len(data)


def open_stream(
    stream: BinaryIO, rate: int | None, channels: int, sample_format: str, channel: int | None
) -> AudioFile:
    """A WAV header, if there is one, overrules ``rate``, ``channels`` and ``sample_format``."""
    if sample_format not in SAMPLE_FORMATS:
        raise InputError(f"The sample format {sample_format!r} is not {some_of(SAMPLE_FORMATS)}.")
    start = _take(stream, 12)
    if not start:
        raise InputError("No audio came.")
    if start.startswith((b"RIFF", b"RF64")) and start.endswith(b"WAVE"):
        return AudioFile(_layout_in_header(stream), _Reader(stream).read_into, channel)
    if start.startswith(_OTHER_CONTAINERS):
        raise InputError(_ONLY_PCM)
    if rate is None:
        raise InputError(
            "It has no WAV header, so give its --rate, and --channels and --sample-format "
            "unless it is mono s16."
        )
    layout = Layout(rate, channels, sample_format, frames=_ENDLESS)
    return AudioFile(layout, _Reader(stream, unread=start).read_into, channel)


def _layout_in_header(stream: BinaryIO) -> Layout:
    """Reads up to the first sample."""
    form, length, rf64_size = b"", 0, None
    while len(chunk := _take(stream, 8)) == 8 and length <= _LONGEST_HEADER:
        name, size = struct.unpack("<4sI", chunk)
        if name == b"data" and form:
            size, limit = (size, _PLACEHOLDER_SIZES) if rf64_size is None else (rf64_size, _ENDLESS)
            is_known = 0 < size < limit  # then tags may follow the samples
            if layout := plain_layout(form, size if is_known else _ENDLESS):
                return layout
            raise InputError(_ONLY_PCM)
        content = _take(stream, min(size + size % 2, _LONGEST_HEADER))
        length += len(chunk + content)
        if name == b"fmt ":
            form = content
        elif name == b"ds64":
            rf64_size = audio_bytes_in_rf64(content)
    raise InputError("Its WAV header is damaged or cut short.")


def _take(stream: BinaryIO, size: int) -> bytes:
    """Fewer bytes only at the end, though an unbuffered pipe gives what it has."""
    data = bytearray()
    while len(data) < size and (more := stream.read(size - len(data))):
        data += more
    return bytes(data)
