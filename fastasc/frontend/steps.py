"""What the network reads at each short step through a recording, as its frames arrive."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, groupby
from typing import cast

import numpy as np

from fastasc.backend.cepstra import CepstrumLayout
from fastasc.backend.protocol import Backend
from fastasc.backend.texture import TextureLayout
from fastasc.backend.values import Clips, Floats, Indices, Network
from fastasc.frontend.logmel import LogMel
from fastasc.frontend.passages import Heard, Silence, passages
from fastasc.frontend.rows import CepstrumReader

_STEP_SECONDS = 0.5
_BATCH_VALUES = 2**20


@dataclass(frozen=True, eq=False)
class Steps:
    rows: Clips
    """A clip for each step. Each row holds its own context, for a network that is ``unrolled``."""
    positions: Indices
    """Of each step's first frame in the recording."""
    lengths: Indices
    """In frames."""


def unrolled(network: Network) -> Network:
    """The same network for rows that come stacked, so that a step's edges see their neighbours."""
    mean, scale = (np.tile(values, network.context) for values in (network.mean, network.scale))
    return replace(network, mean=mean, scale=scale, context=1)


class Stepper:
    """A step reads each of its frames, or else the texture of the window that is centred on it.

    Silence ends a passage, whose edges are a clip's edges: no window reaches over them.
    """

    def __init__(self, backend: Backend, front_end: LogMel) -> None:
        self._backend, self._front_end = backend, front_end
        self._window = front_end.texture or 1
        neighbours = np.arange(front_end.context) - front_end.context // 2
        self._context = front_end.frames_per_row * neighbours
        self._step = max(round(_STEP_SECONDS * front_end.sample_rate / front_end.hop_length), 1)

    def walk(self, blocks: Iterable[Floats]) -> Iterator[Steps | Silence]:
        """The result does not depend on how the frames are cut into blocks."""
        for kind, run in groupby(passages(blocks, least=self._step), type):
            if kind is Heard:
                yield from self._through(self._as_read(cast(Iterator[Heard], run)))
            else:
                yield from cast(Iterator[Silence], run)

    def _as_read(self, passage: Iterator[Heard]) -> Iterator[Heard]:
        """With cepstra in place of frames, if those are what the network reads."""
        if not isinstance(layout := self._front_end.layout, CepstrumLayout):
            yield from passage
            return
        reader, positions = CepstrumReader(self._backend, layout), np.empty(0, np.int64)
        for sound in chain(passage, [None]):
            if sound:
                positions = np.concatenate([positions, sound.positions])
            rows, reader = reader.after(sound.frames if sound else (), last=not sound)
            if len(rows):
                yield Heard(self._backend.to_host(rows), positions[: len(rows)])
                positions = positions[len(rows) :]

    def _through(self, passage: Iterator[Heard]) -> Iterator[Steps]:
        step, window = self._step, self._window
        ahead, behind = self._context[-1] + window // 2, window - self._context[0]
        batch = max(_BATCH_VALUES // (step * len(self._context) * self._front_end.width), 1)
        width = self._front_end.bands if self._front_end.texture else self._front_end.width
        frames, positions = np.empty((0, width), np.float32), np.empty(0, np.int64)
        first = 0
        for sound in chain(passage, [None]):
            if sound:
                frames = np.concatenate([frames, sound.frames])
                positions = np.concatenate([positions, sound.positions])
                if len(frames) < window:
                    continue
            starts = np.arange(first, len(frames) - (step + ahead - 1 if sound else 0), step)
            for index in range(0, len(starts), batch):
                some = starts[index : index + batch]
                lengths = np.minimum(step, len(frames) - some)
                yield Steps(self._rows(frames, some, lengths), positions[some], lengths)
            first += len(starts) * step
            spent = max(first - behind, 0)
            frames, positions, first = frames[spent:], positions[spent:], first - spent

    def _rows(self, frames: Floats, starts: Indices, lengths: Indices) -> Clips:
        window = min(self._window, len(frames))

        def around(centres: Indices) -> Indices:
            return (centres[:, None] + self._context - window // 2).clip(0, len(frames) - window)

        if not isinstance(layout := self._front_end.layout, TextureLayout):
            stacked = frames[around(starts[0] + np.arange(lengths.sum()))]
            return Clips.packed(stacked.reshape(len(stacked), -1), lengths)
        firsts = around(starts + lengths // 2).ravel()
        windows = Clips(frames, firsts, np.full_like(firsts, window))
        textures = self._backend.texture(windows, layout)
        return Clips.packed(textures.reshape(len(starts), -1), np.ones_like(starts))
