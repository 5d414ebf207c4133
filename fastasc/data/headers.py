"""Reads the chunks of WAV and AIFF: the layout of plain samples, and whether a size is stale."""

import re
import struct
from dataclasses import dataclass
from typing import Literal

from fastasc.data.pcm import Layout
from fastasc.data.raw_file import RawFile

_CHUNKED_FORMATS: dict[bytes, tuple[Literal["little", "big"], bytes]] = {
    b"RIFF": ("little", b"data"),
    b"RF64": ("little", b"data"),
    b"RIFX": ("big", b"data"),
    b"FORM": ("big", b"SSND"),
}
_FORMAT = struct.Struct("<HHI4xHH")
_LONGEST_FORMAT = 40
_INTEGERS, _FLOATS, _EXTENSIBLE = 1, 3, 0xFFFE
_GUID_AFTER_TAG = bytes.fromhex("0000 0000 1000 8000 00aa00389b71")
_ENCODINGS = {
    (_INTEGERS, 8): "u8",
    (_INTEGERS, 16): "s16",
    (_INTEGERS, 24): "s24",
    (_INTEGERS, 32): "s32",
    (_FLOATS, 32): "f32",
    (_FLOATS, 64): "f64",
}
_DISGUISED_FORMATS = (b"wvpk", b"OggS")
"""Some programs put these behind a header that claims plain samples."""
_PEEK_BYTES = 4096


@dataclass(frozen=True)
class Chunks:
    """What the chunks of a WAV or AIFF file say of its audio."""

    audio_start: int
    is_stale: bool
    """Whether the audio goes on where the header says it ends."""
    layout: Layout | None
    """If it is a WAV of plain samples, with nothing unusual for libsndfile to judge."""


def chunks_of(file: RawFile) -> Chunks | None:
    """None for another format, or if there is no audio chunk."""
    magic = file.at(0, 12)
    if magic[:4] not in _CHUNKED_FORMATS:
        return None
    order, audio_chunk = _CHUNKED_FORMATS[magic[:4]]
    rf64_size, form, start = None, b"", 20
    while len(header := file.at(start - 8, 8)) == 8:
        name, size = header[:4], int.from_bytes(header[4:], order)
        if name == b"ds64":
            rf64_size = audio_bytes_in_rf64(file.at(start, 16))
        elif name == b"fmt " and order == "little" and magic.endswith(b"WAVE"):
            form = form or file.at(start, min(size, _LONGEST_FORMAT))
        elif name == audio_chunk:
            size = size if rf64_size is None else rf64_size
            is_disguised = file.at(start, 4) in _DISGUISED_FORMATS
            left = file.size - start - size
            layout = None if is_disguised else plain_layout(form, size + min(left, 0))
            is_stale = left >= 8 and not _is_trailer(
                file.at(start + size, _PEEK_BYTES), left, order
            )
            return Chunks(start, is_stale, layout)
        start += size + size % 2 + 8
    return None


def audio_bytes_in_rf64(sizes: bytes) -> int:
    """From its ds64 chunk, which overrules the size of the audio chunk."""
    return int.from_bytes(sizes[8:16], "little")


def plain_layout(form: bytes, audio_bytes: int) -> Layout | None:
    """From a WAV's format chunk. None unless it is of plain samples and agrees with itself."""
    if len(form) < _FORMAT.size:
        return None
    tag, channels, sample_rate, frame_bytes, bits = _FORMAT.unpack_from(form)
    if tag == _EXTENSIBLE and form[26:_LONGEST_FORMAT] == _GUID_AFTER_TAG:
        tag = int.from_bytes(form[24:26], "little")
    encoding = _ENCODINGS.get((tag, bits))
    if not (encoding and sample_rate and 0 < frame_bytes == channels * bits // 8):
        return None
    return Layout(sample_rate, channels, encoding, audio_bytes // frame_bytes)


def _is_trailer(start: bytes, length: int, order: Literal["little", "big"]) -> bool:
    """Whether what follows the audio is another chunk, an ID3 tag or a little padding."""
    chunk = re.match(rb"\0?[\w ]{4}(.{4})", start, re.DOTALL)
    return bool(
        (chunk and int.from_bytes(chunk[1], order) <= length)
        or re.match(rb"\0?(ID3|TAG)", start)
        or (length <= _PEEK_BYTES and not any(start))
    )
