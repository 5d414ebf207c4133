"""The sound of events: cut out in one pass through a recording, and written as clips."""

import io
import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

import numpy as np

from fastasc.backend.values import Floats
from fastasc.data.audio import AudioFile, open_audio
from fastasc.data.events import Event
from fastasc.data.outputs import replacing

_BLOCK_SAMPLES = 2**18


def excerpts(audio: AudioFile, events: Iterable[Event]) -> Iterator[tuple[Event, Floats]]:
    """Each event with its samples, as they end. Reading stops after the last."""
    waiting, rate, position = deque(sorted(events)), audio.sample_rate, 0
    begun: list[tuple[Event, list[Floats]]] = []
    for block in audio.blocks(_BLOCK_SAMPLES) if waiting else ():
        stop = position + len(block)
        while waiting and waiting[0].start * rate < stop:
            begun.append((waiting.popleft(), []))
        for event, parts in begun:
            first, last = math.floor(event.start * rate), math.ceil(min(event.end * rate, stop))
            parts.append(block[max(first - position, 0) : last - position])
        yield from ((e, np.concatenate(parts)) for e, parts in begun if e.end * rate <= stop)
        begun, position = [each for each in begun if each[0].end * rate > stop], stop
        if not (waiting or begun):
            return
    yield from ((event, np.concatenate(parts)) for event, parts in begun)


def write_clips(
    folder: Path, recording: Path, name: str, events: Sequence[Event], channel: int | None
) -> None:
    """Each event as mono WAV at the recording's rate, in a folder for its label."""
    import soundfile

    with open_audio(recording, channel) as audio:
        for event, samples in excerpts(audio, events):
            path = (
                folder / _folder_name(event.label) / f"{name}_{event.start:.3f}-{event.end:.3f}.wav"
            )
            path.parent.mkdir(parents=True, exist_ok=True)
            subtype = "PCM_24" if np.abs(samples).max(initial=0) <= 1 else "FLOAT"
            soundfile.write(
                content := io.BytesIO(), samples, audio.sample_rate, subtype, format="WAV"
            )
            with replacing(path) as file:
                file.write(content.getbuffer())


def _folder_name(label: str) -> str:
    """A label is text, so it can neither leave the folder nor hide in it."""
    name = "".join(quote(c, safe="") if c in "%/\\" or not c.isprintable() else c for c in label)
    return f"%2E{name[1:]}" if name.startswith(".") else name
