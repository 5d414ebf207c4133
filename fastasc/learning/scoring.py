"""Scores files of any length, many at a time, in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self, get_args

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.protocol import Backend
from fastasc.backend.values import Array, Clips, Scores
from fastasc.errors import InputError
from fastasc.learning.judge import Decision, Judge
from fastasc.learning.parts import in_parts

if TYPE_CHECKING:  # prediction does not pay for the import
    from fastasc.learning.examples import Examples

_BATCH_VALUES = 2**21


def score(
    backend: Backend, judge: Judge, examples: "Examples", advance: Callable[[int], None]
) -> Scores:
    """Probabilities on the host. ``advance`` is told of no steps, but may raise to stop."""
    scoring, parts = judge.scoring(backend), []
    for clips in in_parts(examples.frames):
        scores = scoring(examples.frames.take(clips))
        parts.append((backend.to_host(scores.confidence), backend.to_host(scores.votes)))
        advance(0)
    confidence, votes = map(np.concatenate, zip(*parts, strict=True))
    return Scores(judge.decide(confidence, "confidence"), votes)


@dataclass
class Tally:
    """A file's scores, summed over its frames. A silent file has no frames."""

    judge: Judge
    sums: NDArray[np.float64]
    """2 × classes: confidence and votes."""
    frames: int = 0
    problem: str | None = None

    @classmethod
    def empty(cls, judge: Judge) -> Self:
        return cls(judge, np.zeros((2, judge.classes)))

    def scores(self, decision: Decision, sharpness: float) -> NDArray[np.float64]:
        means = self.sums[get_args(Decision).index(decision)] / self.frames
        return np.asarray(self.judge.decide(means, decision, sharpness))


class Scorer:
    """A long file is scored in blocks that overlap by one frame less than the context.

    The frames near a block's cut edge see the wrong neighbours. But the overlap, scored as a
    clip of its own, has the same two cut edges, so subtracting it leaves the whole file's sum.
    """

    def __init__(self, backend: Backend, judge: Judge) -> None:
        self._backend, self._judge, self._score = backend, judge, judge.scoring(backend)
        self._blocks: list[Array] = []
        self._terms: list[tuple[Tally, int, int]] = []
        """Each is a start and a length in the joined blocks; a negative length subtracts."""
        self._rows = 0

    def tallies(self, files: Iterable[Iterable[Array]]) -> Iterator[Tally]:
        """One for each file, in order."""
        waiting: deque[Tally] = deque()
        for blocks in files:
            waiting.append(tally := Tally.empty(self._judge))
            overlap: Array = ()
            try:
                for block in blocks:
                    overlap = self._add(tally, overlap, block)
            except InputError as error:
                tally.problem = str(error)
            while waiting and not (self._terms and self._terms[0][0] is waiting[0]):
                yield waiting.popleft()
        self._flush()
        yield from waiting

    def extended(self, tally: Tally, overlap: Array, block: Array) -> tuple[Tally, Array]:
        """A new tally with one more block, which may be empty, and the overlap for the next."""
        if len(block):
            tally = replace(tally, sums=tally.sums.copy())
            overlap = self._add(tally, overlap, block)
            self._flush()
        return tally, overlap

    def _add(self, tally: Tally, overlap: Array, block: Array) -> Array:
        tally.frames += len(block)
        if len(overlap):
            self._terms.append((tally, self._rows, -len(overlap)))
            block = self._backend.concatenate([overlap, block])
        self._terms.append((tally, self._rows, len(block)))
        self._blocks.append(block)
        self._rows += len(block)
        if self._rows * block.shape[1] >= _BATCH_VALUES:
            self._flush()
        return block[max(len(block) - self._judge.context + 1, 0) :]

    def _flush(self) -> None:
        if not self._terms:
            return
        backend = self._backend
        tallies, starts, lengths = zip(*self._terms, strict=True)
        clips = Clips(backend.concatenate(self._blocks), np.array(starts), np.abs(lengths))
        scores = self._score(clips)
        means = np.stack(
            [backend.to_host(scores.confidence), backend.to_host(scores.votes)], axis=1
        )
        for tally, length, mean in zip(tallies, lengths, means.astype(np.float64), strict=True):
            tally.sums += length * mean
        self._blocks, self._terms, self._rows = [], [], 0
