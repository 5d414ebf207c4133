"""Decodes all but plain WAV, through soundfile, and explains what that cannot read."""

import os
import re
import shlex
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import soundfile

from fastasc.data.containers import UNKNOWN_LENGTH, Layout, Part, RawFile
from fastasc.data.files import FOREIGN_SUFFIXES
from fastasc.errors import InputError

_UNIMPLEMENTED = 18
"""libsndfile's error for a sound file in an encoding that it lacks, such as 64-bit integers."""
_INTEGERS = {"PCM_16": ("s16", "int16"), "PCM_24": ("s32", "int32"), "PCM_32": ("s32", "int32")}
"""The kernel turns these into floats several times as fast as libsndfile."""
_CORRECTED_SIZE = re.compile(r"(?:riff|Data Size) *: (\d+) \(should be (\d+)\)")
"""How libsndfile's log says that a W64 or AU file is not as long as its header claims."""
_MOST_MP3_BYTES_PER_SAMPLE = 3


class Decoder(soundfile.SoundFile):  # type: ignore[misc]
    """Reads one part of a file from start to end. ``is_whole`` says that there is no other."""

    def __init__(self, file: RawFile, part: Part, *, is_whole: bool) -> None:
        self._path, self._decoded, self.cut_off = file.path, 0, part.cut_off
        try:
            super().__init__(_source(file, part, is_whole))
        except soundfile.LibsndfileError as error:
            raise _explained(error, file.path) from error
        subtype, frames = self.subtype, self.frames
        encoding, self._dtype = _INTEGERS.get(subtype, ("f32", "float32"))
        if subtype.startswith("MPEG"):  # the decoder's count may be an estimate
            frames = part.counted or UNKNOWN_LENGTH
        elif self.format in ("AU", "W64"):
            sizes = _CORRECTED_SIZE.findall(self.extra_info)
            self.cut_off = any(int(declared) > int(found) + 8 for declared, found in sizes)
        self.layout = Layout(self.samplerate, self.channels, encoding, frames)

    def seekable(self) -> bool:
        """Else soundfile seeks after each read, which corrupts variable-rate MP3."""
        return False

    def read_into(self, data: memoryview) -> int:
        try:
            # An error's traceback keeps soundfile's hold on its buffer, and CPython crashes if it
            # collects a memoryview that is held. Behind an array, it is never collected first.
            frames: int = self.buffer_read_into(np.frombuffer(data, np.uint8), self._dtype)
        except soundfile.LibsndfileError as error:
            is_at_end = isinstance(self.name, int) and not os.read(self.name, 1)
            if not (self.format == "FLAC" and is_at_end):
                raise _explained(error, self._path) from error
            self.cut_off, frames = True, self.tell() - self._decoded  # these came before the cut
        self._decoded += frames
        return frames * self.layout.frame_bytes


def _source(file: RawFile, part: Part, is_whole: bool) -> int | bytes:
    """A path or a descriptor, which libsndfile closes, of a file that holds just the part."""
    if is_whole and not part.counted and file.path.suffix.lower() == ".mp3":
        return os.fsencode(file.path)  # only then does it skip junk before the first frame
    if (part.start, part.stop, part.counted) == (0, file.size, None):
        os.lseek(file.descriptor, 0, os.SEEK_SET)
        return os.dup(file.descriptor)
    with TemporaryFile() as copy:
        copy.writelines(file.blocks(part.start, part.stop))
        if part.counted:
            # libsndfile stops where the first frame's bit rate says that the file ends. A hole,
            # which takes no room and is never read, puts that past the last frame.
            copy.truncate(part.counted * _MOST_MP3_BYTES_PER_SAMPLE)
        copy.flush()
        os.lseek(copy.fileno(), 0, os.SEEK_SET)
        return os.dup(copy.fileno())


def _explained(error: soundfile.LibsndfileError, path: Path) -> InputError:
    if path.suffix.lower() in (".csv", ".tsv", ".txt"):
        return InputError(
            "It is a table, not audio. For `predict` to label its files, name it alone."
        )
    converted = path.with_suffix(".wav" if path.suffix.lower() == ".flac" else ".flac")
    command = shlex.join(["ffmpeg", "-i", str(path), str(converted)])
    if path.suffix.lower() in FOREIGN_SUFFIXES or error.code == _UNIMPLEMENTED:
        return InputError(f"This format cannot be read. Convert it with: {command}")
    return InputError(
        "It is damaged, or not audio in a format that can be read "
        f"(libsndfile: {error.error_string.removeprefix('Error : ').rstrip('.')}). "
        f"If other programs play it, convert it with: {command}"
    )
