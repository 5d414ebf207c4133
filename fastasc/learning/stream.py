"""Classifies sound that the caller pushes in chunks, as if it were one clip."""

from dataclasses import dataclass
from threading import Lock

import numpy as np

from fastasc.backend.arrays import on_host
from fastasc.backend.protocol import Backend
from fastasc.backend.values import Array, Floats
from fastasc.data.limits import LARGEST_SAMPLE
from fastasc.errors import InputError
from fastasc.frontend.logmel import LogMel, without_silence
from fastasc.frontend.pieces import frames_of_pieces, grid_of
from fastasc.frontend.rows import Reader
from fastasc.frontend.waveforms import as_waveform
from fastasc.learning.judge import Decision, Judge, require_decision
from fastasc.learning.scoring import Scorer, Tally

BAD_SAMPLE = "A sample is NaN, infinite or far too large."
_WAITING_SECONDS = 1.0
"""A small chunk is only copied, until so much sound has come."""


@dataclass(frozen=True, eq=False)
class _Past:
    """What is left of the sound that later samples cannot change."""

    reader: Reader
    tally: Tally
    overlap: Array = ()
    position: int = 0
    """In the sound, of the first of the recent samples."""


class Stream:
    """All the sound that has been pushed, summed up in bounded memory. ``Model.stream`` makes one.

    One thread may push while others ask.
    """

    def __init__(
        self,
        backend: Backend,
        front_end: LogMel,
        judge: Judge,
        sharpness: float,
        sample_rate: float,
    ) -> None:
        self._backend, self._front_end = backend, front_end
        self._scorer, self._sharpness = Scorer(backend, judge), sharpness
        self._grid = grid = grid_of(sample_rate, front_end)
        self._longest_part = grid.size()
        self._past = _Past(front_end.reader(backend), Tally.empty(judge))
        self._recent = np.empty(grid.size(_WAITING_SECONDS) + grid.overlap, np.float32)
        self._filled = 0
        self._lock = Lock()

    def push(self, chunk: Array) -> None:
        """Hear the next mono samples, however many. A chunk that is refused leaves no trace."""
        chunk = on_host(as_waveform(chunk))
        if len(chunk) and not max(-float(chunk.min()), float(chunk.max())) < LARGEST_SAMPLE:
            raise InputError(BAD_SAMPLE)
        with self._lock:
            for start in range(0, len(chunk), self._longest_part):
                self._take(chunk[start : start + self._longest_part])

    def probabilities(self, *, decision: Decision = "confidence") -> Floats | None:
        """``Model.probabilities`` of all the samples so far, or None if they are only silence."""
        require_decision(decision)
        with self._lock:
            if not self._filled:
                return None
            tally = self._after(self._recent[: self._filled], last=True).tally
        return tally.scores(decision, self._sharpness).astype(np.float32) if tally.frames else None

    def _take(self, part: Array) -> None:
        if (filled := self._filled + len(part)) < len(self._recent):
            self._recent[self._filled : filled] = part
            self._filled = filled
            return
        samples = np.concatenate([self._recent[: self._filled], part], dtype=np.float32)
        end = filled - filled % self._grid.stride
        past, rest = self._after(samples[:end], last=False), samples[end - self._grid.overlap :]
        self._recent[: len(rest)], self._filled, self._past = rest, len(rest), past

    def _after(self, samples: Floats, *, last: bool) -> _Past:
        past, grid = self._past, self._grid
        piece = grid.piece(samples, past.position, last=last)
        (frames,) = frames_of_pieces(self._backend, self._front_end, [piece])
        rows, reader = past.reader.after(without_silence(frames), last=last)
        position = past.position + len(samples) - grid.overlap
        return _Past(reader, *self._scorer.extended(past.tally, past.overlap, rows), position)
