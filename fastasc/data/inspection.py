"""Reads a clip to its end, to learn what it holds and whether it can be used."""

from dataclasses import dataclass

from fastasc.data.audio import open_audio
from fastasc.data.files import Sound, holds_frames
from fastasc.data.frame_files import frame_blocks, open_frames
from fastasc.errors import InputError

_VALUES_PER_BLOCK = 2**20


@dataclass(frozen=True)
class Content:
    format: str | None = None
    """Its sample rate, or the width of its frames. None if it cannot be read."""
    seconds: float = 0.0
    """0 for frames, whose rate is not known."""
    fault: str | None = None


def content_of(sound: Sound, channel: int | None) -> Content:
    try:
        return _of_frames(sound) if holds_frames(sound) else _of_audio(sound, channel)
    except InputError as error:
        return Content(fault=str(error))
    except OSError as error:
        return Content(fault=f"{error.strerror}.")


def _of_frames(sound: Sound) -> Content:
    dims = open_frames(sound).shape[1]
    for _ in frame_blocks(sound, dims=dims, size=max(_VALUES_PER_BLOCK // dims, 1)):
        pass  # each block is checked as it is read
    return Content(f"frames of {dims} values")


def _of_audio(sound: Sound, channel: int | None) -> Content:
    with open_audio(sound, channel) as audio:
        sounding = [block.any() for block in audio.blocks(_VALUES_PER_BLOCK)]
    fault = None if any(sounding) else "It is silent, so it will be left out."
    return Content(f"{audio.sample_rate} Hz", audio.position / audio.sample_rate, fault)
