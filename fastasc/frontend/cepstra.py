"""Turns a clip's frames into MFCCs with deltas and accelerations, as they arrive."""

from dataclasses import dataclass, replace
from typing import Self

from fastasc.backend.cepstra import DELTA_FRAMES, CepstrumLayout
from fastasc.backend.protocol import Backend
from fastasc.backend.values import Array, Clips
from fastasc.frontend.rows import joined

_AHEAD = DELTA_FRAMES // 2
"""The last so many rows are right only if no more frames come."""


@dataclass(frozen=True, eq=False)
class Cepstra:
    """A reader that gives a row for each frame."""

    backend: Backend
    layout: CepstrumLayout
    kept: Array = ()
    given: int = 0
    """How many of the kept frames have had their rows."""

    def after(self, frames: Array, *, last: bool) -> tuple[Array, Self]:
        kept = joined(self.backend, self.kept, frames)
        if len(kept) < (1 if last else DELTA_FRAMES):
            return (), replace(self, kept=kept)
        rows = self.backend.cepstra(Clips.packed(kept, [len(kept)]), self.layout)
        following = replace(self, kept=kept[-DELTA_FRAMES:], given=DELTA_FRAMES - _AHEAD)
        return rows[self.given : None if last else -_AHEAD], following
