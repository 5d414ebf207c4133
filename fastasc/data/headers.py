"""Finds the headers that make libsndfile stop before a file's end without saying so."""

import mmap
import os
import re
from typing import BinaryIO, Literal

_CHUNKED_FORMATS: dict[bytes, tuple[Literal["little", "big"], bytes]] = {
    b"RIFF": ("little", b"data"),
    b"RF64": ("little", b"data"),
    b"RIFX": ("big", b"data"),
    b"FORM": ("big", b"SSND"),
}
_PEEK_BYTES = 4096
_MP3_FRAME = rb"(?P<sync>\xff[\xe2\xe3\xf2\xf3\xfa\xfb])(?P<rates>.)(?P<rest>.{40})"
_MP3_PADDED = 0b10


def is_stale(file: BinaryIO) -> bool:
    """Whether audio goes on where a WAV or AIFF header says it ends."""
    layout = _CHUNKED_FORMATS.get(file.read(12)[:4])
    if layout is None:
        return False
    order, audio_chunk = layout
    rf64_size = None
    while len(header := file.read(8)) == 8:
        name, size, start = header[:4], int.from_bytes(header[4:], order), file.tell()
        if name == b"ds64":
            rf64_size = int.from_bytes(file.read(16)[8:], order)
        if name == audio_chunk:
            left = file.seek(0, os.SEEK_END) - start - (size if rf64_size is None else rf64_size)
            if left < 8:
                return False
            file.seek(-left, os.SEEK_END)
            return not _is_trailer(file.read(_PEEK_BYTES), left, order)
        file.seek(start + size + size % 2)
    return False


def _is_trailer(start: bytes, length: int, order: Literal["little", "big"]) -> bool:
    """Whether what follows the audio is another chunk, an ID3 tag or a little padding."""
    chunk = re.match(rb"\0?[\w ]{4}(.{4})", start, re.DOTALL)
    return bool(
        (chunk and int.from_bytes(chunk[1], order) <= length)
        or re.match(rb"\0?(ID3|TAG)", start)
        or (length <= _PEEK_BYTES and not any(start))
    )


def misjudges_mp3(file: BinaryIO, samples: int, sample_rate: int) -> bool:
    """Whether ``samples`` was guessed from the first frame's bit rate, though the rate varies."""
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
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
