"""Parts a recording into sound and digital silence, and keeps the time of each frame."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from fastasc.backend.values import Floats, Indices
from fastasc.frontend.logmel import is_sound


@dataclass(frozen=True, eq=False)
class Heard:
    """The next frames of a passage of sound."""

    frames: Floats
    positions: Indices
    """Of each frame in the recording. They jump over dropouts."""


@dataclass(frozen=True)
class Silence:
    """Between two positions. One that is not over comes again, with a later stop."""

    start: int
    stop: int
    is_over: bool


def passages(blocks: Iterable[Floats], least: int) -> Iterator[Heard | Silence]:
    """Silence of under ``least`` frames is a dropout, which does not part the sound around it.

    A silence always comes last and stops where the recording does. It may be empty.
    """
    read = quiet_since = 0
    for block in blocks:
        heard = np.flatnonzero(is_sound(block))
        for part in filter(len, np.split(heard, np.flatnonzero(np.diff(heard) > least) + 1)):
            positions = read + part
            if positions[0] - quiet_since >= least:
                yield Silence(quiet_since, int(positions[0]), is_over=True)
            yield Heard(block[part], positions)
            quiet_since = int(positions[-1]) + 1
        read += len(block)
        if read - quiet_since >= least:
            yield Silence(quiet_since, read - 1, is_over=False)
    end = max(read - 1, 1)  # the last frame is centred on the end
    ends_in_sound = quiet_since and read - quiet_since < least
    yield Silence(end if ends_in_sound else quiet_since, end, is_over=True)
