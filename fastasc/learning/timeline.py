"""Scores each short step through a recording as its frames arrive, and finds where labels change.

Files and live sound differ only in the size of their blocks, which changes no result.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.protocol import Backend
from fastasc.backend.values import Floats, Indices, Scores
from fastasc.frontend.blocks import Batch
from fastasc.frontend.source import Source
from fastasc.learning.model import Model
from fastasc.learning.scoring import MOST_VALUES, calibrated

SMOOTH_SECONDS = 4.0
"""As long as a default texture: windows that straddle a change often get a third label."""
_STEP_SECONDS = 0.5

type Probabilities = NDArray[np.float64]


class Steps(NamedTuple):
    """Consecutive steps through sound."""

    positions: Indices
    """The frame of the recording at which each step starts."""
    lengths: Indices
    """The frames of sound in each step."""
    scores: Scores
    """The calibrated means of each step's row scores, as steps × classes on the host."""


class Silence(NamedTuple):
    """Digital silence between two frames. One that is not over comes again, with a later stop."""

    start: int
    stop: int
    is_over: bool


def step_scores(
    model: Model, backend: Backend, blocks: Iterable[Floats], step: int | None = None
) -> Iterator[Steps | Silence]:
    """The scores of a recording's frames, in steps of ``step`` frames or else of half a second.

    Half a second of silence parts the sound into clips, and no row reaches over it. A silence
    always comes last and stops where the recording does. It may be empty.
    """
    front_end, predictor = model.front_end, model.predictor
    rows, (context, width, classes) = front_end.rows, predictor.shape
    half_second = max(round(_STEP_SECONDS * front_end.frame_rate), 1)
    halo = rows.step_halo(step or half_second, context)
    position_halo, most = halo.copy(), max(MOST_VALUES // max(width, classes), 1)

    def scored(frames: Batch, positions: Batch) -> Iterator[Steps]:
        block = halo.around(frames, np.concatenate)
        places = position_halo.around(positions, np.concatenate).values
        if stop := len(block.values) - block.after:
            starts = np.arange(block.before, stop, halo.stride)
            lengths = np.minimum(halo.stride, stop - starts)
            runs = rows.at_steps(backend, block.values, starts, lengths, context)
            means = predictor.row_scores(backend, *runs)
            yield Steps(places[starts], lengths, calibrated(predictor, model.head, means))

    bounded = (block[at : at + most] for block in blocks for at in range(0, len(block), most))
    for part in _sound_and_silence(bounded, front_end, half_second):
        if isinstance(part, Silence):
            yield from scored(Batch.single(()), Batch.single(()))
            yield part
        else:
            yield from scored(*(Batch.single(values, last=False) for values in part))


def _sound_and_silence(
    blocks: Iterable[Floats], source: Source, least: int
) -> Iterator[tuple[Floats, Indices] | Silence]:
    """Sound comes as frames and their positions, which skip silences of under ``least`` frames."""
    read = quiet_since = 0
    for block in blocks:
        heard = np.flatnonzero(source.gate.is_sound(block))
        for part in filter(len, np.split(heard, np.flatnonzero(np.diff(heard) > least) + 1)):
            positions = read + part
            if positions[0] - quiet_since >= least:
                yield Silence(quiet_since, int(positions[0]), is_over=True)
            yield block[part], positions
            quiet_since = int(positions[-1]) + 1
        read += len(block)
        if read - quiet_since >= least:
            yield Silence(quiet_since, read - 1, is_over=False)
    end = read if source.shift else max(read - 1, 1)  # unshifted, the last is centred on the end
    ends_in_sound = quiet_since and read - quiet_since < least
    yield Silence(end if ends_in_sound else quiet_since, end, is_over=True)


class Span(NamedTuple):
    stop: int
    probabilities: Probabilities
    """The mean over the span."""


class _Cut(NamedTuple):
    position: int
    sums: Probabilities
    """Of all the frames before it."""


class Smoother:
    """Viterbi's algorithm, online. A frame earns its label's probability, and a change costs.

    One more label, the unknown, always earns ``unknown_below``. On the path that earns most,
    neighbours differ and each span has the label with the best mean, or else relabelling it would
    earn more. So a path is no more than its cuts, and a cut that all paths share is final.
    """

    def __init__(self, classes: int, *, shortest: float, unknown_below: float) -> None:
        # What a certain label earns over the unknown in ``shortest`` frames pays for two changes.
        self._cost = shortest * (1 - unknown_below) / 2
        self._sums = self._settled = np.zeros(classes)
        self._gains = np.full(classes + 1, float(unknown_below))
        self._earned = np.zeros(classes + 1)
        self._paths: list[tuple[_Cut, ...]] = [()] * (classes + 1)
        """For each label, the best path that ends with it."""

    def add(self, position: int, frames: int, probabilities: Probabilities) -> Iterator[Span]:
        """Take the step that starts there, and give the spans that it settles."""
        best = self._earned.argmax()
        after_change = self._earned[best] - self._cost
        changed = (*self._paths[best], _Cut(position, self._sums))
        for label in (self._earned < after_change).nonzero()[0].tolist():
            self._paths[label] = changed
        self._gains[:-1] = probabilities
        self._earned = np.maximum(self._earned, after_change) + frames * self._gains
        self._sums = self._sums + frames * probabilities
        while all(path and path[0] is changed[0] for path in self._paths):
            yield self._settle(changed[0])
            changed, self._paths = changed[1:], [path[1:] for path in self._paths]

    def finish(self, stop: int) -> Iterator[Span]:
        """Settle on the best path so far. Later steps start afresh."""
        if (self._sums != self._settled).any():
            cuts = (*self._paths[self._earned.argmax()], _Cut(stop, self._sums))
            yield from map(self._settle, cuts)
        self._earned[:], self._paths = 0, [()] * len(self._paths)

    def _settle(self, cut: _Cut) -> Span:
        sums, self._settled = cut.sums - self._settled, cut.sums
        return Span(cut.position, sums / sums.sum())
