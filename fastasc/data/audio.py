"""Reads a file, an array or a stream as one mono signal, a block at a time."""

import threading
import warnings
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Self

import numpy as np

from fastasc.backend.cpu.machine import Machine
from fastasc.backend.values import Array, Floats
from fastasc.data.containers import (
    UNKNOWN_LENGTH,
    WAV_MAGIC,
    Layout,
    RawFile,
    ReadInto,
    parts_of,
    read_header,
)
from fastasc.data.files import InMemory, Sound, bytes_in
from fastasc.data.limits import HIGHEST_RATE, LARGEST_SAMPLE, LOWEST_RATE, require_count
from fastasc.data.wording import some_of
from fastasc.errors import InputError

if TYPE_CHECKING:
    from fastasc.data.libsndfile import Decoder

STREAM = Path("-")
"""The path that stands for standard input."""
SAMPLE_FORMATS = ("u8", "s16", "s24", "s32", "f32")
"""The encodings of a raw stream. All are little-endian."""
DECODING_COST = {".flac": 8} | dict.fromkeys((".ogg", ".oga", ".opus", ".mp3"), 64)
"""By suffix, roughly how many bytes of WAV are as much work as one of a compressed file."""

_BYTES_PER_READ, _BYTES_IN_CACHE = 2**20, 2**17
"""Python reads much in a call. The kernel reads little, and mixes it while it is in the cache."""
_CANCELLED = 1e-3
"""The share of the channels' energy below which their mix is not worth classifying."""
_NO_AUDIO = "The file has a header but no audio."
_OTHER_CONTAINERS = (b"fLaC", b"OggS", b"FORM", b"RIFX", b"caff", b".snd", b"ID3")
_ONLY_PCM = "Only plain samples can be streamed, raw or as WAV. Name the file, or convert it."
_NOTHING = np.empty(0, np.float32)


class _Scratch(threading.local):
    """Each thread's buffer for unmixed samples. A new one for each file would cost page faults."""

    @cached_property
    def data(self) -> memoryview:
        return np.empty(_BYTES_PER_READ, np.uint8).data


_SCRATCH = _Scratch()


@dataclass
class _Plain:
    """Samples that need no decoder."""

    layout: Layout
    read_into: ReadInto
    cut_off: bool = False
    file: RawFile | None = None
    """If they are a file's, from its position on."""


type _Parts = Generator[_Plain | Decoder]
"""The parts of a recording in order. One is open at a time."""


class AudioFile:
    """An open recording as one signal: the mean of its channels, or one of them, counted from 1.

    Use it in a ``with`` statement, which closes it.
    """

    sample_rate: int
    position = 0
    """How many samples have been read."""
    cut_off = False
    """Whether some of the recording is missing. This is known once all of it has been read."""

    def __init__(self, parts: _Parts, channel: int | None, name: object) -> None:
        self._parts, self._channel, self._name = parts, channel, name
        self._left, self._channel_energy, self._mix_energy = 0, 0.0, 0.0
        try:
            if not self._next_part():
                raise InputError(_NO_AUDIO)
        except BaseException:
            parts.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._parts.close()

    @property
    def layout(self) -> Layout:
        """How the samples are stored. Of joined files, it is that of the one being read."""
        return self._part.layout

    def blocks(self, size: int, overlap: int = 0) -> Iterator[Floats]:
        """At least one block of float32 samples. Each but the last has ``size`` new ones.

        From the second on, they follow the last ``overlap`` samples of the block before.
        """
        block = _NOTHING
        while self._left or self._next_part():
            kept = block[max(len(block) - overlap, 0) :]
            block = self._read(size, after=kept)
            while (lacking := len(kept) + size - len(block)) and self._next_part():
                block = self._read(lacking, after=block)
            if len(block) > len(kept):
                yield block
        if not self.position:
            raise InputError(_NO_AUDIO)
        if self._mix_energy < _CANCELLED * self._channel_energy:
            raise InputError(
                "Its channels cancel when they are mixed, since one is the other inverted. "
                "Use --channel 1 to read one alone."
            )
        if self.cut_off:
            warnings.warn(
                f"{self._name} is cut off, so only the {self.position / self.sample_rate:.2f} s "
                "that it holds are used. If it is a copy, copy it again.",
                stacklevel=1,
            )

    def _next_part(self) -> bool:
        for part in self._parts:
            layout = part.layout
            _require_channel(self._channel, layout.channels)
            if self.position and layout.sample_rate != self.sample_rate:
                raise InputError(
                    f"It joins recordings of {self.sample_rate} and {layout.sample_rate} Hz, at "
                    f"{self.position / self.sample_rate:.2f} s. Use them apart, or convert them "
                    "to one rate before they are joined."
                )
            self._part, self.sample_rate, self._left = part, layout.sample_rate, layout.frames
            if self._left:
                return True
        return False

    def _read(self, size: int, after: Floats) -> Floats:
        """``after``, and then so many samples, or all that are left of this part."""
        mono = np.empty(len(after) + min(size, self._left), np.float32)
        if filled := len(after):
            mono[:filled] = after
        while filled < len(mono):
            frames, apart, mixed = self._mix_into(mono[filled:])
            self.cut_off |= self._part.cut_off
            if not frames:
                self.cut_off |= self._part.layout.frames != UNKNOWN_LENGTH
                self._left = 0
                return mono[:filled]
            filled += frames
            self.position += frames
            self._left -= frames
            self._channel_energy += apart
            self._mix_energy += mixed
        return mono

    def _mix_into(self, mono: Floats) -> tuple[int, float, float]:
        """Read some samples. Give their number, and the energies of a channel and of the mix."""
        part, channel, kernels = self._part, self._channel, _cpu().kernels
        encoding, channels, size = (
            part.layout.encoding,
            part.layout.channels,
            part.layout.frame_bytes,
        )
        if isinstance(part, _Plain) and (file := part.file) and not encoding.startswith("f"):
            data = _SCRATCH.data[:_BYTES_IN_CACHE]
            count, apart, mixed = kernels.read_and_mix_down(
                file.descriptor, file.position, data, encoding, channels, channel, mono
            )
            file.position += count * size
            return count, apart, mixed
        data = _SCRATCH.data[: min(len(mono), _BYTES_PER_READ // size) * size]
        count = part.read_into(data) // size
        apart, mixed = kernels.mix_down(data, encoding, channels, channel, mono[:count])
        if not apart * channels < LARGEST_SAMPLE**2:
            frames = np.frombuffer(data[: count * size], f"float{encoding[1:]}").reshape(count, -1)
            self._require_finite(frames[:, [channel - 1]] if channel else frames)
        return count, apart, mixed

    def _require_finite(self, frames: Array) -> None:
        """``frames`` are samples × channels, from ``position`` on."""
        if not -LARGEST_SAMPLE < float(frames.min()) <= float(frames.max()) < LARGEST_SAMPLE:
            frame = self.position + np.abs(frames).max(axis=1).argmax()  # both let a NaN win
            raise InputError(
                f"The sample at {frame / self.sample_rate:.3f} s is "
                "NaN, infinite or far too large. Repair it, or cut that part out."
            )


class _Waveform(AudioFile):
    """An array in place of a file. Its blocks are views of it, if it is contiguous float32."""

    def __init__(self, sound: InMemory, channel: int | None) -> None:
        self._samples, self.sample_rate = sound.read(), sound.sample_rate or 0
        require_count("Its sample rate", self.sample_rate, LOWEST_RATE, HIGHEST_RATE)
        _require_channel(channel, 1)

    def __exit__(self, *_: object) -> None:
        pass

    @property
    def layout(self) -> Layout:
        return Layout(self.sample_rate, 1, "f32", len(self._samples))

    def blocks(self, size: int, overlap: int = 0) -> Iterator[Floats]:
        while (start := self.position) < len(self._samples):
            self._require_finite(self._samples[start : start + size, None])
            self.position = min(start + size, len(self._samples))
            block = self._samples[max(start - overlap, 0) : self.position]
            yield np.ascontiguousarray(block, np.float32)


def open_audio(sound: Sound, channel: int | None = None) -> AudioFile:
    """Open a file or an array. Any fault of its content, now or later, is an ``InputError``."""
    if isinstance(sound, InMemory):
        return _Waveform(sound, channel)
    return AudioFile(_parts_of_file(sound), channel, sound)


def _parts_of_file(path: Path) -> _Parts:
    with RawFile(path) as file:
        if path.name.lower().endswith(".raw"):
            raise InputError("Raw samples do not say their rate or format. Convert them to WAV.")
        parts = parts_of(file)
        for part in parts:
            if part.layout:
                file.position = part.start
                yield _Plain(part.layout, file.read_into, part.cut_off, file)
            else:
                from fastasc.data.libsndfile import Decoder  # soundfile is slow to import

                with Decoder(file, part, is_whole=len(parts) == 1) as decoder:
                    yield decoder


def open_stream(
    stream: BinaryIO, rate: int | None, channels: int, sample_format: str, channel: int | None
) -> AudioFile:
    """Open a stream of raw samples or of WAV, which cannot seek and may never end.

    A WAV header overrules ``rate``, ``channels`` and ``sample_format``.
    """
    if sample_format not in SAMPLE_FORMATS:
        raise InputError(f"The sample format {sample_format!r} is not {some_of(SAMPLE_FORMATS)}.")
    parts = _parts_of_stream(_Pipe(stream), rate, channels, sample_format)
    return AudioFile(parts, channel, "The stream")


class _Pipe:
    """Reads a stream as a ``RawFile`` is read, but only forward."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream, self._held, self._offset, self.position = stream, bytearray(), 0, 0

    def read_at(self, offset: int, count: int) -> bytes:
        """Bytes before ``offset`` cannot be read again."""
        while True:
            passed = min(max(offset - self._offset, 0), len(self._held))
            del self._held[:passed]
            self._offset += passed
            lacking = offset + count - self._offset - len(self._held)
            if lacking <= 0 or not (more := self._stream.read(min(lacking, _BYTES_PER_READ))):
                return bytes(self._held[:count])
            self._held += more

    def read_into(self, out: memoryview) -> int:
        data = self.read_at(self.position, len(out))
        out[: len(data)] = data
        self.position += len(data)
        return len(data)


def _parts_of_stream(pipe: _Pipe, rate: int | None, channels: int, sample_format: str) -> _Parts:
    if not (magic := pipe.read_at(offset := 0, 12)):
        raise InputError("No audio came.")
    if magic.startswith(_OTHER_CONTAINERS):
        raise InputError(_ONLY_PCM)
    if not _is_wav(magic):
        if rate is None:
            raise InputError(
                "It has no WAV header, so give its --rate, and --channels and --sample-format "
                "unless it is mono s16."
            )
        yield _Plain(Layout(rate, channels, sample_format), pipe.read_into)
    while _is_wav(magic):  # several may come in a row
        if not (header := read_header(pipe.read_at, offset)) or not header.format:
            raise InputError("Its WAV header is damaged or cut short.")
        if not (layout := header.layout(header.size or None)):  # a writer to a pipe may claim 0
            raise InputError(_ONLY_PCM)
        pipe.position = header.start
        yield _Plain(layout, pipe.read_into)
        magic = pipe.read_at(offset := header.end, 12) if header.size else b""


def _is_wav(magic: bytes) -> bool:
    return magic.startswith(WAV_MAGIC) and magic.endswith(b"WAVE")


def _require_channel(channel: int | None, channels: int) -> None:
    if channel is not None and channel not in range(1, channels + 1):
        raise InputError(f"There is no channel {channel!r}: the file has {channels}.")


def effort_of(sound: Sound) -> int:
    """Roughly how many bytes of WAV are as much work to read."""
    try:
        size = bytes_in(sound)
    except OSError:
        return 0  # it is reported when the file is opened
    return size * (DECODING_COST.get(sound.suffix.lower(), 1) if isinstance(sound, Path) else 1)


@cache
def _cpu() -> Machine:
    """Files are unpacked here whichever device takes the samples."""
    return Machine(threads=1, fp32=True)
