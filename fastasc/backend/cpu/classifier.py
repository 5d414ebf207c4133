"""Inference on the CPU: frames go through the network in batches small enough for the caches."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.cpu.convolution import Convolution
from fastasc.backend.cpu.machine import Machine
from fastasc.backend.cpu.panels import PanelLayer, zero_panels
from fastasc.backend.cpu.passes import Passes
from fastasc.backend.values import Clips, Floats, Link, Network, Scores

if TYPE_CHECKING:
    from fastasc.backend.cpu.compiled import Pass

_ROWS_PER_THREAD = 240


class _Batch(Passes):
    """The memory and the passes that do not depend on the frames."""

    def __init__(
        self,
        machine: Machine,
        layers: list[PanelLayer],
        rows: int,
        first: Convolution | None,
        link: Link,
    ) -> None:
        super().__init__(machine, layers, rows)
        kernels, self._first = machine.kernels, first
        self.winners = np.empty(rows, np.int32)
        last = kernels.Probabilities(
            self.values[-1], self.winners, classes=layers[-1].outputs, link=link
        )
        self.to_probabilities = [*self.forward(), last]
        if first:
            _, products, bands, width = first.weights.shape
            sections = rows // first.rows
            spectra = zero_panels(products * sections, bands, width)
            self._spectra = spectra.reshape(products, -1, sections, width)
            self.to_probabilities[0] = kernels.Convolve(
                first, self._spectra, self.clips, self.values[1], hidden=len(layers) > 1
            )

    def read(self, frames: Clips, network: Network) -> Pass:
        if not self._first:
            return self.gather(frames, network)
        offsets = np.concatenate(([0], _sections(frames).cumsum()))
        return self._kernels.Analyse(
            frames, offsets, network, self._first, self._spectra, self.clips
        )


class CpuClassifier:
    """Whether a clip is convolved depends on its own length, so its batch cannot change a bit."""

    def __init__(self, machine: Machine, network: Network) -> None:
        self._machine, self._network = machine, network
        width = machine.kernels.PANEL_WIDTH
        self._layers = [PanelLayer.for_inference(layer, width) for layer in network.layers]
        self._shortest_to_convolve = Convolution.rows if Convolution.pays(network) else np.inf
        # Making a batch takes longer than scoring a few frames, so the last of each kind is kept.
        self._idle: dict[bool, _Batch] = {}

    def score(self, frames: Clips) -> Scores:
        self._network.check_frames(frames)
        long = frames.lengths >= self._shortest_to_convolve
        if np.count_nonzero(long) in (0, len(frames)):
            sums = self._sums(frames, convolve=bool(long[0]))
        else:
            sums = np.empty((2, len(frames), self._layers[-1].outputs))
            for convolve in (False, True):
                chosen = np.flatnonzero(long == convolve)
                sums[:, chosen] = self._sums(frames.take(chosen), convolve=convolve)
        means = (sums / frames.lengths[:, None]).astype(np.float32)
        return Scores(means[0], means[1])

    def activations(self, frames: Clips, layer: int) -> Floats:
        """Never convolved, so that a row is the same wherever its file was cut."""
        self._network.check_frames(frames)
        self._network.check_layer(layer)
        machine, kernels = self._machine, self._machine.kernels
        steps, rows = self._batches(frames.total)
        out = np.empty((frames.total, self._layers[layer].outputs), np.float32)
        batch = self._take_batch(rows, convolve=False)
        passes = batch.read(frames, self._network), *batch.to_probabilities[: layer + 1]
        unpack = kernels.Unpack(out, batch.values[layer + 1])
        machine.team.advance(kernels.Program([*passes, unpack]), steps)
        self._idle[False] = batch
        return out

    def _sums(self, frames: Clips, *, convolve: bool) -> NDArray[np.float64]:
        """Each clip's probabilities and votes, summed over its frames."""
        machine, kernels = self._machine, self._machine.kernels
        if convolve:
            steps, rows = self._batches(int(_sections(frames).sum()), Convolution.rows)
        else:
            steps, rows = self._batches(frames.total)
        batch = self._take_batch(rows, convolve=convolve)
        sums = np.zeros((2, len(frames), self._layers[-1].outputs))
        pool = kernels.Pool(batch.values[-1], batch.winners, batch.clips, sums[0], sums[1])
        passes = [batch.read(frames, self._network), *batch.to_probabilities, pool]
        machine.team.advance(kernels.Program(passes), steps)
        self._idle[convolve] = batch
        return sums

    def _take_batch(self, rows: int, *, convolve: bool) -> _Batch:
        """No other thread gets it until it is put back among the idle ones."""
        if (batch := self._idle.pop(convolve, None)) and len(batch.clips) == rows:
            return batch
        first = self._convolution if convolve else None
        return _Batch(self._machine, self._layers, rows, first, self._network.link)

    @cached_property
    def _convolution(self) -> Convolution:
        return Convolution.of(self._layers[0], self._network.context)

    def _batches(self, items: int, rows_each: int = 1) -> tuple[int, int]:
        """How many, and their rows. They are equal, so that the last is not mostly padding."""
        count = -(-items // (_ROWS_PER_THREAD * self._machine.threads // rows_each))
        return count, -(-items // count) * rows_each


def _sections(frames: Clips) -> NDArray[np.int64]:
    return -(-frames.lengths // Convolution.rows)
