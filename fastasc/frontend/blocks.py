"""Clips in batches, long clips in blocks, and the halo that hides where a clip was cut."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Self

import numpy as np

from fastasc.backend.protocol import Backend
from fastasc.backend.values import Array, Clips, Floats, Indices
from fastasc.errors import InputError


@dataclass(eq=False)  # nothing changes one, but a frozen one takes three times as long to make
class Batch:
    """Whole clips end to end, or else one block of a long clip.

    A stream of batches keeps its clips in order. So that none loses its place, a clip that is
    silent or cannot be read stays, with a length of 0.
    """

    values: Array
    """Samples, frames or rows along the first axis. With none, it may be ``()``."""
    lengths: Indices
    last: bool = True
    """False if the next batch goes on with the same clip."""
    problems: Mapping[int, str] = field(default_factory=dict)
    """Why a clip cannot be read, by its place in the batch. Its earlier blocks are then void."""
    position: int = 0
    """Of the first value in its clip. This and the next two are set by a ``Halo``."""
    before: int = 0
    """How many values at the start belong to earlier blocks."""
    after: int = 0
    """How many values at the end belong to later blocks."""
    copies: "Batch | None" = None
    """For training, degraded copies of the same clips' rows."""

    @classmethod
    def single(cls, values: Array, *, last: bool = True) -> Self:
        return cls(values, np.array([len(values)]), last)

    @cached_property
    def clips(self) -> Clips:
        """Those that have values. There must be one."""
        if len(self.lengths) == 1:
            return Clips.single(self.values)
        return Clips.packed(self.values, self.lengths[self.lengths > 0])

    def on_host(self, backend: Backend) -> list[Floats]:
        """Each clip's values, brought to the host in one copy."""
        values = backend.to_host(self.values)
        return [values[a:b] for a, b in pairwise([0, *self.lengths.cumsum().tolist()])]

    def with_values(self, values: Array, lengths: Indices | None = None) -> "Batch":
        """The same clips, without a halo. By default each value has become one new value."""
        if lengths is None:
            values = values[self.before : len(values) - self.after]
            lengths = self.lengths - (self.before + self.after)
        return Batch(values, lengths, self.last, self.problems)

    def split(self, most: int) -> Iterator["Batch"]:
        """The same clips in batches of about ``most`` values. Only a longer clip is cut."""
        if len(self.values) <= most:
            yield self
            return
        offsets = np.concatenate(([0], self.lengths.cumsum()))
        for first, stop in _runs(self.lengths, most):
            values = self.values[offsets[first] : offsets[stop]]
            problems = {i - first: why for i, why in self.problems.items() if first <= i < stop}
            if self.lengths[first] <= most:
                yield Batch(values, self.lengths[first:stop], self.last, problems)
                continue
            for start in range(0, len(values), most):
                last = self.last and start + most >= len(values)
                yield Batch.single(values[start : start + most], last=last)


@dataclass
class Halo:
    """Gives each block of a long clip the values around it that its results depend on.

    The results for the blocks' own values, put end to end, are then those of the whole clip. Values
    wait here until all that they depend on has come.
    """

    before: int = 0
    """How many earlier values the result for a value depends on."""
    after: int = 0
    """How many later values it depends on."""
    stride: int = 1
    """A block's own values start at a multiple of this."""
    least: int = 0
    """No block is given until the clip has so many values, or ends."""
    fewest: int = 0
    """Every block but the last has at least so many values of its own."""
    _kept: Array = ()
    _position: int = 0
    _done: int = 0

    def copy(self) -> "Halo":
        """One that goes on from here independently."""
        return Halo(**vars(self))

    def around(self, batch: Batch, join: Callable[[Sequence[Array]], Array]) -> Batch:
        """The stream's next batch, with its halo. ``join`` concatenates arrays."""
        if batch.last and not (self._position or len(self._kept)):
            return batch
        parts = [values for values in (self._kept, batch.values) if len(values)]
        values = join(parts) if parts and not batch.problems else ()
        block = self.cut(values, last=batch.last)
        return batch if batch.problems else block

    def cut(self, values: Array, *, last: bool) -> Batch:
        """The next block, from values that already begin with those kept from the one before."""
        position, start, stop = self._position, self._done, len(values)
        if last:
            self._kept, self._position, self._done = (), 0, 0
        else:
            ready = max(stop - self.after - start, 0) if position + stop >= self.least else 0
            stop = start + ready * (ready >= self.fewest) // self.stride * self.stride
            spent = max(stop - self.before, 0)
            self._kept, self._position, self._done = values[spent:], position + spent, stop - spent
            if isinstance(values, np.ndarray):  # a view would keep the whole block in memory
                self._kept = self._kept.copy()
        if stop <= start:
            return Batch.single((), last=last)
        return Batch(values, np.array([len(values)]), last, {}, position, start, len(values) - stop)


def batches_of(backend: Backend, clips: Clips, most: int) -> Iterator[Batch]:
    """Clips that lie anywhere in an array, as batches of about ``most`` values."""
    for first, stop in _runs(clips.lengths, most):
        run = clips.take(range(first, stop))
        yield from Batch(backend.pack(run) if len(run) > 1 else run[0], run.lengths).split(most)


def by_clip(backend: Backend, batches: Iterable[Batch]) -> Iterator[Iterator[Floats]]:
    """For each clip, its values in blocks on the host. A bad clip's blocks raise an InputError."""

    def numbered() -> Iterator[tuple[int, Floats, str | None]]:
        first = 0
        for batch in batches:
            for index, values in enumerate(batch.on_host(backend)):
                yield first + index, values, batch.problems.get(index)
            first += len(batch.lengths) if batch.last else 0

    def blocks(items: Iterable[tuple[int, Floats, str | None]]) -> Iterator[Floats]:
        for _, values, problem in items:
            if problem:
                raise InputError(problem)
            if len(values):
                yield values

    return (blocks(items) for _, items in groupby(numbered(), itemgetter(0)))


def _runs(lengths: Indices, most: int) -> Iterator[tuple[int, int]]:
    """The bounds of runs of clips with about ``most`` values. A longer clip is a run of its own."""
    cuts = (np.diff((lengths.cumsum() - lengths) // most) > 0) | (lengths[1:] > most)
    return pairwise([0, *(np.flatnonzero(cuts) + 1).tolist(), len(lengths)])
