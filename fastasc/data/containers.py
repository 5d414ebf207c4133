"""Finds the audio in WAV, AIFF, Ogg, MP3 and FLAC files, without decoding it.

libsndfile stops at the end of the first of several joined files, trusts a stale header, and says
nothing of a file that is cut off. So each file is first split into parts that it reads rightly.
"""

import errno
import os
import re
import shlex
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal, NamedTuple, Self

from fastasc.data.limits import HIGHEST_RATE, LOWEST_RATE, MOST_CHANNELS, require_count
from fastasc.errors import InputError

type ReadAt = Callable[[int, int], bytes]
"""Gives so many bytes from an offset, as ``read_at(offset, count)``, and fewer only at the end."""
type ReadInto = Callable[[memoryview], int]
"""Fills the bytes with the next samples and returns their number, which is less only at the end."""
type ByteOrder = Literal["little", "big"]

UNKNOWN_LENGTH = 2**63 - 1
"""In frames, as libsndfile reports it."""
_HEAD_BYTES, _BUFFER_BYTES = 2**12, 2**17
_SAMPLE_BYTES = {"u8": 1, "s16": 2, "s24": 3, "s32": 4, "f32": 4, "f64": 8}


@dataclass(frozen=True)
class Layout:
    """How interleaved samples are stored."""

    sample_rate: int
    channels: int
    encoding: str
    """One of u8, s16, s24, s32, f32 and f64. All are little-endian."""
    frames: int = UNKNOWN_LENGTH
    """As many as the header declares. A file that holds fewer is cut off."""

    def __post_init__(self) -> None:
        require_count("Its sample rate", self.sample_rate, LOWEST_RATE, HIGHEST_RATE)
        require_count("Its number of channels", self.channels, 1, MOST_CHANNELS)

    @property
    def frame_bytes(self) -> int:
        return self.channels * _SAMPLE_BYTES[self.encoding]


class Part(NamedTuple):
    """A range of a file's bytes that can be decoded alone. Most files are one part."""

    start: int
    stop: int
    cut_off: bool = False
    layout: Layout | None = None
    """If the bytes are plain samples, which need no decoder."""
    counted: int | None = None
    """The samples in a channel of an MP3 that has no header to count them."""


class RawFile:
    """A file that is read with few system calls, since each hands the GIL to another thread."""

    def __init__(self, path: Path) -> None:
        self.path, self.descriptor, self.position = path, os.open(path, os.O_RDONLY), 0
        try:
            self._buffer, self._offset = os.pread(self.descriptor, _HEAD_BYTES, 0), 0
            if not self._buffer:
                raise InputError("The file is empty.")
            self.size = os.lseek(self.descriptor, 0, os.SEEK_END)
        except BaseException as error:
            os.close(self.descriptor)
            if isinstance(error, IsADirectoryError):
                raise InputError("There is no audio under this folder.") from error
            if isinstance(error, OSError) and error.errno == errno.ESPIPE:
                raise InputError("It is a pipe. Save the audio to a file first.") from error
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.descriptor)

    def read_at(self, offset: int, count: int) -> bytes:
        start = offset - self._offset
        if not 0 <= start <= len(self._buffer) - count:
            if offset >= self.size:
                return b""
            self._buffer = os.pread(self.descriptor, max(count, _BUFFER_BYTES), offset)
            self._offset, start = offset, 0
        return self._buffer[start : start + count]

    def read_into(self, out: memoryview) -> int:
        """Read on from ``position``."""
        filled = 0
        while filled < len(out):
            if not (count := os.preadv(self.descriptor, [out[filled:]], self.position + filled)):
                break
            filled += count
        self.position += filled
        return filled

    def blocks(self, start: int, stop: int) -> Iterator[bytes]:
        for offset in range(start, stop, _BUFFER_BYTES):
            yield self.read_at(offset, min(_BUFFER_BYTES, stop - offset))

    def find(self, text: bytes, start: int) -> Iterator[int]:
        """Each offset from ``start`` on at which ``text`` stands."""
        for offset in range(start, self.size, _BUFFER_BYTES):
            block, index = self.read_at(offset, _BUFFER_BYTES + len(text) - 1), -1
            while (index := block.find(text, index + 1)) >= 0:
                yield offset + index


def parts_of(file: RawFile) -> list[Part]:
    """The file's parts in order. What is not understood here is one part, for libsndfile."""
    magic, parts = file.read_at(0, 4), []
    if magic in _BYTE_ORDERS:
        parts = [*_riff_parts(file, magic)]
    elif magic == b"OggS":
        parts = _ogg_parts(file)
    elif file.read_at(start := _after_id3(file, 0), 4) == b"fLaC":
        parts = [*_flac_parts(file, start)]
    elif start or magic[0] == 0xFF or file.path.suffix.lower() == ".mp3":
        parts = [*_mp3_parts(file, start)]
    return parts or [Part(0, file.size)]


# WAV and AIFF

WAV_MAGIC = (b"RIFF", b"RF64", b"BW64")
_BYTE_ORDERS: dict[bytes, ByteOrder] = {b"RIFX": "big", b"FORM": "big"}
_BYTE_ORDERS |= dict.fromkeys(WAV_MAGIC, "little")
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
_TAGS = (b"ID3", b"TAG", b"APETAGEX", b"LYRICSBEGIN", b"LIST", b"id3 ", b"<?x")
_CHUNK_NAME = re.compile(rb"[ -~\xa9][ -~]{2}[ -~\0]")
_TEXT = re.compile(rb"(?=[^ ]* )[ -~\t\r\n]{256}")
_LONGEST_STRAY_TRAILER = 1024
_LONGEST_METADATA = 2**20


class Header(NamedTuple):
    """What a WAV or AIFF says before its audio. Offsets and sizes are in bytes."""

    start: int
    """Of the audio."""
    size: int | None
    """Of the audio. None for the placeholder of a program that wrote to a pipe."""
    end: int
    """Of the last chunk."""
    format: bytes
    """A little-endian WAV's format chunk."""

    def layout(self, size: int | None) -> Layout | None:
        """Of so many bytes of audio, if they are plain samples and the format is consistent."""
        return _plain_layout(self.format, size)


@lru_cache(maxsize=64)  # a data set's clips are often alike
def _plain_layout(form: bytes, size: int | None) -> Layout | None:
    if len(form) < _FORMAT.size:
        return None
    tag, channels, sample_rate, frame_bytes, bits = _FORMAT.unpack_from(form)
    if tag == _EXTENSIBLE and form[26:] == _GUID_AFTER_TAG:
        tag = int.from_bytes(form[24:26], "little")
    encoding = _ENCODINGS.get((tag, bits))
    if not (encoding and sample_rate and 0 < frame_bytes == channels * bits // 8):
        return None
    frames = UNKNOWN_LENGTH if size is None else size // frame_bytes
    return Layout(sample_rate, channels, encoding, frames)


def _chunks(read_at: ReadAt, offset: int, order: ByteOrder) -> Iterator[tuple[bytes, int, int]]:
    """The name, start and size of each chunk from ``offset`` on. It only reads forward."""
    long_size = None
    while len(head := read_at(offset, 8)) == 8 and any(head):
        name, start, size = head[:4], offset + 8, int.from_bytes(head[4:], order)
        if name == b"ds64":
            long_size = int.from_bytes(read_at(start + 8, 8), order)
        elif name == b"data" and long_size is not None:
            size = long_size
        yield name, start, size
        offset = start + size + size % 2


def read_header(read_at: ReadAt, offset: int) -> Header | None:
    """Of the WAV or AIFF at ``offset`` in a file or a stream. None if it has no audio chunk."""
    head, form = read_at(offset, 12), b""
    if not (order := _BYTE_ORDERS.get(head[:4])):
        return None
    for name, start, size in _chunks(read_at, offset + 12, order):
        if name == b"fmt " and order == "little" and head.endswith(b"WAVE"):
            form = form or read_at(start, min(size, _LONGEST_FORMAT))
        elif name == (b"SSND" if head.startswith(b"FORM") else b"data"):
            end = start + size + size % 2
            if head.startswith((b"RF64", b"BW64")):
                return Header(start, size if size < 2**62 else None, end, form)
            is_placeholder = 0x7F00_0000 <= size <= 0x8000_0000 or size >= 0xFFFF_0000
            end = max(end, offset + 8 + int.from_bytes(head[4:8], order))
            return Header(start, None if is_placeholder else size, end, form)
    return None


def metadata_of(path: Path) -> dict[bytes, bytes]:
    """A WAV's chunks by name, such as ``bext`` and ``guan``, but not its audio.

    The entries of its INFO list, such as the comment ``ICMT``, are among them. A file of another
    format has none.
    """
    found = {}
    with RawFile(path) as file:
        chunks = _chunks(file.read_at, 12, "little") if file.read_at(0, 4) in WAV_MAGIC else ()
        for name, start, size in chunks:
            if name != b"data" and size <= _LONGEST_METADATA and _CHUNK_NAME.match(name):
                found[name] = file.read_at(start, size)
                if name == b"LIST" and found[name].startswith(b"INFO"):
                    for entry, first, length in _chunks(file.read_at, start + 4, "little"):
                        if first + length > start + size:
                            break
                        found[entry] = file.read_at(first, length)
    return found


def _riff_parts(file: RawFile, magic: bytes) -> Iterator[Part]:
    """One for each header, since such files may be joined too."""
    offset = 0
    while offset < file.size and (header := read_header(file.read_at, offset)):
        size = file.size - header.start if header.size is None else header.size
        end, stop = header.start + size, file.size
        is_disguised = file.read_at(header.start, 4) in _DISGUISED_FORMATS
        if end < stop:
            kind = file.read_at(offset + 8, 4)
            others = file.find(magic, header.end if header.end <= stop else end)
            stop = next((at for at in others if file.read_at(at + 8, 4) == kind), stop)
        if end < stop and not _is_trailer(file, end, stop, size, _BYTE_ORDERS[magic]):
            is_readable = magic == b"FORM" or (magic == b"RIFF" and header.layout(None))
            if header.end > header.start or not is_readable:
                raise InputError(
                    "Its header counts less audio than the file holds, as when a recorder loses "
                    f"power. Repair it with: sox --ignore-length {shlex.quote(str(file.path))} "
                    "repaired.wav"
                )
            end = stop  # no size was ever filled in, so nothing but audio can follow
        layout = None if is_disguised else header.layout(min(end, stop) - header.start)
        yield Part(header.start if layout else offset, stop, end > stop, layout)
        offset = stop


def _is_trailer(file: RawFile, start: int, stop: int, audio_bytes: int, order: ByteOrder) -> bool:
    """Whether the bytes after the audio are chunks, tags, text or padding, and not more audio."""
    for block in file.blocks(start, stop):
        rest = block.lstrip(b"\0\xff")
        start += len(block) - len(rest)
        if rest:
            break
    head = file.read_at(start, 12)
    return (
        stop - start <= min(audio_bytes // 16, _LONGEST_STRAY_TRAILER)
        or head.startswith(_TAGS)
        or bool(_TEXT.match(file.read_at(start, 256)))
        or (bool(_CHUNK_NAME.match(head)) and int.from_bytes(head[4:8], order) <= stop - start)
        or b"APETAGEX" in file.read_at(max(stop - 160, start), 160)  # it may have only a footer
    )


# Ogg and FLAC

_OGG_HEADER = 27
_FIRST_PAGE, _LAST_PAGE = 2, 4


def _ogg_parts(file: RawFile) -> list[Part]:
    """The links of a chain. Each starts with the first pages of its streams."""
    parts, start, offset, end, flags, has_audio = [], 0, 0, 0, _FIRST_PAGE, False
    while len(page := file.read_at(offset, _OGG_HEADER + 255)) >= _OGG_HEADER:
        if page[5] & _FIRST_PAGE and not flags & _FIRST_PAGE:
            if has_audio:
                parts.append(Part(start, min(end, offset), cut_off=not flags & _LAST_PAGE))
            start, has_audio = offset, False
        lengths = page[_OGG_HEADER : _OGG_HEADER + page[26]]
        flags, end = page[5], offset + _OGG_HEADER + page[26] + sum(lengths)
        if end == file.size or file.read_at(end, 4) == b"OggS":
            offset = end
        else:  # a tag follows the page, or it is cut off and another file may follow
            offset = next(file.find(b"OggS\0", offset + 1), file.size)
        if offset < end:
            flags = 0
        elif not has_audio:
            has_audio = int.from_bytes(page[6:14], "little", signed=True) > 0  # granule position
    if has_audio:
        return [*parts, Part(start, min(end, file.size), cut_off=not flags & _LAST_PAGE)]
    return [*parts[:-1], parts[-1]._replace(cut_off=True)] if parts else []


def _flac_parts(file: RawFile, start: int) -> Iterator[Part]:
    for offset in file.find(b"fLaC", start + 1):
        if file.read_at(offset + 4, 4) in (b"\0\0\0\x22", b"\x80\0\0\x22"):  # a STREAMINFO block
            yield Part(start, offset)
            start = offset
    yield Part(start, file.size)


# MP3

_KILOBITS = {  # by whether it is MPEG-1, and by layer
    (True, 2): (32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384),
    (True, 3): (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
    (False, 2): (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
    (False, 3): (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
}
_ID3V1_BYTES = 128
_LONGEST_LEAD = 2**16
"""How many bytes of junk the decoder skips before the first frame."""


class _Frame(NamedTuple):
    size: int
    samples: int
    format: tuple[int, int, bool]
    """The sample rate, the layer and whether it is mono. A decoder needs them to stay the same."""
    xing_offset: int


def _mp3_parts(file: RawFile, start: int) -> Iterator[Part]:
    """Runs of frames. Each ends as its Xing header says, or at another, a gap or a new format."""
    found = _next_frame(file, start, start + _LONGEST_LEAD)
    while found:
        start, first = found
        declared, size = _xing_counts(file, start, first)
        if declared and file.size - start - size in (0, _ID3V1_BYTES):
            yield Part(start, file.size)
            return
        start += first.size if declared == 0 else 0  # skip a header that counts nothing
        end, count = start + (first.size if declared else 0), 0
        while (frame := _frame_of(file.read_at(end, 4))) and frame.format == first.format:
            is_whole = end + frame.size <= file.size
            if count == (declared or -1) or not is_whole or _xing_counts(file, end, frame)[0]:
                break
            end, count = end + frame.size, count + 1
        if declared:  # some encoders count the header itself
            yield Part(start, end, cut_off=count < declared - 1)
        elif count:
            cut_off = frame is not None and end + frame.size > file.size
            yield Part(start, end, cut_off, counted=count * first.samples)
        found = _next_frame(file, _after_id3(file, max(end, start + 1)), file.size)


def _next_frame(file: RawFile, start: int, stop: int) -> tuple[int, _Frame] | None:
    """The first of three frames in a row, since other bytes often look like one."""
    for offset in file.find(b"\xff", start):
        if offset > stop:
            break
        if first := _frame_of(file.read_at(offset, 4)):
            second = _frame_of(file.read_at(offset + first.size, 4))
            third = second and _frame_of(file.read_at(offset + first.size + second.size, 4))
            if second and third and first.format == second.format == third.format:
                return offset, first
    return None


def _frame_of(header: bytes) -> _Frame | None:
    if len(header) < 4 or header[0] != 0xFF or header[1] < 0xE0:
        return None
    return _parsed_frame(header[1], header[2], header[3] >= 0xC0)


@cache
def _parsed_frame(kind: int, rates: int, is_mono: bool) -> _Frame | None:
    version, layer, bit_rate, rate = kind >> 3 & 3, 4 - (kind >> 1 & 3), rates >> 4, rates >> 2 & 3
    if version == 1 or layer not in (2, 3) or bit_rate in (0, 15) or rate == 3:
        return None
    is_mpeg1 = version == 3
    sample_rate = (44100, 48000, 32000)[rate] // {3: 1, 2: 2, 0: 4}[version]
    samples = 1152 if is_mpeg1 or layer == 2 else 576
    size = samples * 125 * _KILOBITS[is_mpeg1, layer][bit_rate - 1] // sample_rate
    side_info = (17 if is_mono else 32) if is_mpeg1 else (9 if is_mono else 17)
    return _Frame(size + (rates >> 1 & 1), samples, (sample_rate, layer, is_mono), 4 + side_info)


def _xing_counts(file: RawFile, offset: int, frame: _Frame) -> tuple[int | None, int]:
    """The frames and the bytes that a Xing header counts, or 0. None if the frame is audio."""
    tag = file.read_at(offset + frame.xing_offset, 16)
    if not tag.startswith((b"Xing", b"Info")) or len(tag) < 16:
        return None, 0
    flags, frames, size = struct.unpack(">4x3I", tag)
    return frames if flags & 1 else 0, size if flags & 3 == 3 else 0


def _after_id3(file: RawFile, offset: int) -> int:
    while len(tag := file.read_at(offset, 10)) == 10 and tag.startswith(b"ID3"):
        offset += 10 + sum(byte << 7 * place for place, byte in enumerate(tag[:5:-1]))
    return offset
