"""Training on the GPU: many steps a graph, on a stream of the trainer's own."""

import weakref
from collections.abc import Callable
from dataclasses import replace
from itertools import chain

import numpy as np

from fastasc.backend.cpu.batches import gather_batches
from fastasc.backend.cuda.batches import Gatherer
from fastasc.backend.cuda.kernel import Kernel, Launch
from fastasc.backend.cuda.network import download, narrow, upload_layers
from fastasc.backend.cuda.runtime import Runtime
from fastasc.backend.cuda.step import Step
from fastasc.backend.cuda.tiles import Tiling
from fastasc.backend.training import Training
from fastasc.backend.values import Array, Layer, Network

_MOST_STEPS_PER_GRAPH = 32
_MOST_GATHERED_VALUES = 2**23
"""Few enough for a graph's batches to stay in the L2 cache."""


class CudaTrainer:
    """A graph gathers the batches of all its steps, takes the steps, and advances the count.

    Frames that are not on the device are gathered on the host instead, a graph's worth at a time.
    """

    def __init__(self, runtime: Runtime, tiling: Tiling, training: Training) -> None:
        self._rows = rows = min(training.batch_size, training.frames.total)
        self._training = training = replace(training, batch_size=rows)
        self._tiling = tiling
        self._next_step = training.first_step
        self._rate = 0.0

        # Memory comes from the caller's stream, whose pool can hand it to the next trainer.
        self._layers = upload_layers(runtime, tiling, training.network.layers)
        self._step = Step(runtime, tiling, training, self._layers)
        first = self._layers[0]
        slots = min(max(_MOST_GATHERED_VALUES // (rows * first.depth), 1), _MOST_STEPS_PER_GRAPH)
        self._batches = runtime.empty((slots * rows, first.depth), tiling.dtype)
        self._row_clips = runtime.empty((slots * rows, 2), np.int32)
        self.runs_ahead = runtime.owns(training.frames.values)
        if self.runs_ahead:
            self._gatherer = Gatherer(runtime, training.frames, training.network, training)
            self._uploaded = None
        else:
            self._uploaded = runtime.empty((slots * rows, first.inputs), np.float32)
        runtime.wait()

        self._runtime = runtime.fork()
        weakref.finalize(self, _wait, self._runtime)  # before the pool reuses that memory
        steps = [self._step_in(slot) for slot in range(slots)]
        with self._runtime.active():
            self._graphs = {count: self._record(steps[:count]) for count in (slots, 1)}

    def run(self, steps: int, rate: float) -> None:
        with self._runtime.active():
            if rate != self._rate:
                self._runtime.write(self._step.rate, np.array([rate], np.float32))
                self._rate = rate
            for count, replay in self._graphs.items():
                replays, steps = divmod(steps, count)
                for _ in range(replays):
                    if self._uploaded is not None:
                        self._upload_batches(self._uploaded, count)
                    replay()
                    self._next_step += count

    def take_loss(self) -> float:
        with self._runtime.active():
            losses = self._runtime.read(self._step.losses)
            self._runtime.clear(self._step.losses)
        return float(losses.sum())

    def network(self) -> Network:
        layers = download(self._runtime, {layer: layer.parameters for layer in self._layers})
        return replace(self._training.network, layers=layers)

    def velocity(self) -> tuple[Layer, ...]:
        return download(self._runtime, self._step.velocity)

    def _step_in(self, slot: int) -> list[Launch]:
        rows = slice(slot * self._rows, (slot + 1) * self._rows)
        return self._step.launches(slot, self._batches[rows], self._row_clips[rows])

    def _record(self, steps: list[list[Launch]]) -> Callable[[], None]:
        advance = Kernel.of("advance", 1).bind(
            1, first_step=self._step.first_step, steps=len(steps)
        )
        return self._runtime.record([self._gather(len(steps)), *chain(*steps), advance])

    def _gather(self, steps: int) -> Launch:
        batches = self._batches[: steps * self._rows]
        if self._uploaded is not None:
            return narrow(self._tiling, self._uploaded[: len(batches)], batches)
        first_step = self._step.first_step
        return self._gatherer.launch(self._tiling.operand, first_step, batches, self._row_clips)

    def _upload_batches(self, target: Array, steps: int) -> None:
        inputs, clips = gather_batches(self._training, self._next_step, steps)
        self._runtime.write(target[: len(inputs)], inputs)
        self._runtime.write(self._row_clips[: len(clips)], clips)


def _wait(runtime: Runtime) -> None:
    with runtime.active():
        runtime.wait()
