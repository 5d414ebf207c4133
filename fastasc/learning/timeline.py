"""Scores each short step through a recording as its frames arrive, and finds where labels change.

Files and live sound differ only in the size of their blocks, which changes no result.
"""

import math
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
_SURE_NOVELTY = 0.15
"""A log novelty this far from the threshold counts for as much as a certain label."""
_NOVEL_GAIN = 0.4
"""The most that novelty earns: under half, or windows that straddle a change would be unknown."""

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
    sums: Probabilities
    """Over its frames: each label's probability, and last the log novelty."""
    has_novelty: bool
    is_last: bool = False
    """Whether the steps after it start afresh."""

    @property
    def probabilities(self) -> Probabilities:
        """The mean over the span."""
        return self.sums[:-1] / self.sums[:-1].sum()

    @property
    def novelty(self) -> float | None:
        return math.exp(self.sums[-1] / self.sums[:-1].sum()) if self.has_novelty else None

    def followed_by(self, later: "Span") -> "Span":
        return later._replace(sums=self.sums + later.sums)


class _Cut(NamedTuple):
    position: int
    sums: Probabilities
    """Of all the frames before it."""


class Smoother:
    """Viterbi's algorithm, online. A frame earns its label's probability, and a change costs.

    With novelty, each label has a second state, which earns more where the sound is novel. On the
    path that earns most, each span has the state with the best mean, or else relabelling it would
    earn more. So a path is no more than its cuts, and a cut that all paths share is final.
    """

    def __init__(self, classes: int, *, shortest: float, has_novelty: bool = False) -> None:
        self._cost = shortest / 2  # a certain label pays for two changes in ``shortest`` frames
        self._has_novelty = has_novelty
        self._sums = self._settled = np.zeros(classes + 1)
        self._earned = np.zeros(classes * (1 + has_novelty))
        self._paths: list[tuple[_Cut, ...]] = [()] * len(self._earned)
        """For each state, the best path that ends with it."""

    def add(
        self, position: int, frames: int, probabilities: Probabilities, novelty: float = 1.0
    ) -> Iterator[Span]:
        """Take the step that starts there, and give the spans that it settles."""
        best = self._earned.argmax()
        after_change = self._earned[best] - self._cost
        changed = (*self._paths[best], _Cut(position, self._sums))
        for state in (self._earned < after_change).nonzero()[0].tolist():
            self._paths[state] = changed
        gains, excess = probabilities, math.log(novelty)
        if self._has_novelty:
            gains = np.append(gains, gains + min(max(excess / _SURE_NOVELTY, -1), _NOVEL_GAIN))
        self._earned = np.maximum(self._earned, after_change) + frames * gains
        self._sums = self._sums + frames * np.append(probabilities, excess)
        while all(path and path[0] is changed[0] for path in self._paths):
            yield self._settle(changed[0])
            changed, self._paths = changed[1:], [path[1:] for path in self._paths]

    def finish(self, stop: int) -> Iterator[Span]:
        """Settle on the best path so far. Later steps start afresh."""
        if (self._sums != self._settled).any():
            yield from map(self._settle, self._paths[self._earned.argmax()])
            yield self._settle(_Cut(stop, self._sums))._replace(is_last=True)
        self._earned[:], self._paths = 0, [()] * len(self._paths)

    def _settle(self, cut: _Cut) -> Span:
        sums, self._settled = cut.sums - self._settled, cut.sums
        return Span(cut.position, sums, self._has_novelty)
