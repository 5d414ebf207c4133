"""Scores files of any length, many at a time, in bounded memory."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.protocol import Backend
from fastasc.backend.values import Array, Clips, Network
from fastasc.errors import InputError
from fastasc.learning.calibration import sharpened

Decision: TypeAlias = Literal["confidence", "votes"]
"""How frames decide a clip's label: by average confidence (Xu's Eq. 3) or by majority vote."""

_BATCH_VALUES = 2**21


def require_decision(decision: str) -> None:
    if decision not in get_args(Decision):
        raise InputError(f"There is no decision {decision!r}: use confidence or votes.")


def decide(shares: Array, decision: Decision, sharpness: float) -> Array:
    """Confidence is calibrated. Votes stay shares of the votes."""
    return sharpened(shares, sharpness) if decision == "confidence" else shares


@dataclass
class Tally:
    """A file's scores, summed over its frames. A silent file has no frames."""

    sums: NDArray[np.float64]
    """2 × classes: confidence and votes."""
    frames: int = 0
    problem: str | None = None

    def scores(self, decision: Decision, sharpness: float) -> NDArray[np.float64]:
        sums: NDArray[np.float64] = self.sums[get_args(Decision).index(decision)].clip(0)
        return np.asarray(decide(sums / sums.sum(), decision, sharpness))


class Scorer:
    """A long file is scored in blocks that overlap by one frame less than the context.

    The frames near a block's cut edge see the wrong neighbours. But the overlap, scored as a
    clip of its own, has the same two cut edges, so subtracting it leaves the whole file's sum.
    """

    def __init__(self, backend: Backend, network: Network) -> None:
        self._backend, self._network = backend, network
        self._classifier = backend.classifier(network)
        self._blocks: list[Array] = []
        self._terms: list[tuple[Tally, int, int]] = []
        """Each is a start and a length in the joined blocks; a negative length subtracts."""
        self._rows = 0

    def tallies(self, files: Iterable[Iterable[Array]]) -> Iterator[Tally]:
        """One for each file, in order."""
        waiting: deque[Tally] = deque()
        for blocks in files:
            waiting.append(tally := Tally(np.zeros((2, *self._network.heads))))
            try:
                self._add(tally, blocks)
            except InputError as error:
                tally.problem = str(error)
            while waiting and not (self._terms and self._terms[0][0] is waiting[0]):
                yield waiting.popleft()
        self._flush()
        yield from waiting

    def _add(self, tally: Tally, blocks: Iterable[Array]) -> None:
        overlap: Array = ()
        for block in blocks:
            tally.frames += len(block)
            if len(overlap):
                self._terms.append((tally, self._rows, -len(overlap)))
                block = self._backend.concatenate([overlap, block])
            self._terms.append((tally, self._rows, len(block)))
            self._blocks.append(block)
            self._rows += len(block)
            overlap = block[max(len(block) - self._network.context + 1, 0) :]
            if self._rows * self._network.bands >= _BATCH_VALUES:
                self._flush()

    def _flush(self) -> None:
        if not self._terms:
            return
        backend = self._backend
        tallies, starts, lengths = zip(*self._terms, strict=True)
        clips = Clips(backend.concatenate(self._blocks), np.array(starts), np.abs(lengths))
        scores = self._classifier.score(clips)
        means = np.stack(
            [backend.to_host(scores.confidence), backend.to_host(scores.votes)], axis=1
        )
        for tally, length, mean in zip(tallies, lengths, means.astype(np.float64), strict=True):
            tally.sums += length * mean
        self._blocks, self._terms, self._rows = [], [], 0
