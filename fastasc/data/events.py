"""An event: a sound with a label, a start and an end."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from datetime import datetime
    from pathlib import Path


@dataclass(frozen=True, order=True, slots=True)
class Event:
    """A labelled stretch of a recording, from ``start`` to ``end`` in seconds.

    Events sort by their start. One that a person marked has a ``confidence`` of 1.
    """

    start: float
    end: float
    label: str
    confidence: float = 1.0
    path: Path | None = field(default=None, compare=False)
    """The recording in which it was detected, if that is a file."""
    time: datetime | None = field(default=None, compare=False)
    """The time of day at its start, if the recorder noted when the file began."""

    @property
    def seconds(self) -> float:
        """Its length."""
        return self.end - self.start

    def lies_within(self, seconds: float) -> bool:
        """Whether a recording of this length holds it, but for the slack of a hand or a table."""
        slack = min(max(seconds / 50, 0.05), 0.2)
        return 0 <= self.start <= min(self.end, seconds + 0.05) and self.end <= seconds + slack
