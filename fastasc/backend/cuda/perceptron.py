"""The trainer's launches one pass at a time, on the caller's matrices and stream."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from fastasc.backend.cuda import tiles
from fastasc.backend.cuda.kernel import Kernel, Launch, blocks_for
from fastasc.backend.cuda.network import (
    DeviceLayer,
    check_indexable,
    download,
    narrow,
    objective_settings,
    upload_layers,
    upload_objective,
    upload_velocity,
)
from fastasc.backend.cuda.passes import Passes
from fastasc.backend.cuda.runtime import Runtime, on_device, zeros
from fastasc.backend.training import Objective
from fastasc.backend.values import Array, Layer

_ROWS_PER_BLOCK, _THREADS = 16, 256


class CudaPerceptron:
    """Nothing here is replayed, so the step and the rates travel as plain arguments."""

    def __init__(
        self,
        runtime: Runtime,
        tiling: tiles.Tiling,
        layers: Sequence[Layer],
        velocity: Sequence[Layer],
        seed: int,
    ) -> None:
        self._runtime, self._tiling, self._seed = runtime, tiling, seed
        self._layers = upload_layers(runtime, tiling, layers)
        self._velocity = upload_velocity(runtime, self._layers, velocity)
        self._step_zero = zeros(runtime, 1, np.uint32)
        self._rate_one = on_device(runtime, np.ones(1, np.float32))
        self._no_offsets = zeros(runtime, 1, np.int64)
        self._passes_of = lru_cache(1)(partial(Passes, runtime, tiling, self._layers))
        runtime.wait()  # it may be used on any stream

    def forward(self, inputs: Array, dropout: tuple[float, ...], step: int) -> Array:
        runtime, tiling, head, rows = self._runtime, self._tiling, self._layers[-1], len(inputs)
        tile = tiling.choose(tiles.HEAD_TILES, (rows, 1))
        with runtime.active():
            self._passes = passes = self._passes_of(rows, dropout, self._seed)
            self._batch = runtime.empty((rows, self._layers[0].depth), tiling.dtype)
            self._input_dropout = dropout[0], self._seed, step
            logits = runtime.empty((rows, head.units), np.float32)
            last = tiling.kernel("outputs", tile).bind(
                tile.count(rows, head.width),
                **head.product(passes.inputs(self._batch)[-1], rows),
                matrix=logits,
                units=head.units,
                rectifies=False,
                first_row=0,
                offsets=self._no_offsets,
                clips=0,
                margin=0,
            )
            first = narrow(tiling, on_device(runtime, inputs), self._batch, *self._input_dropout)
            self._launch(first, *passes.forward(self._batch, self._step_zero, step), last)
        return logits

    def backward(self, gradient: Array) -> None:
        deltas = self._passes.deltas[self._layers[-1].index]
        with self._runtime.active():
            first = narrow(self._tiling, on_device(self._runtime, gradient), deltas)
            self._launch(first, *self._passes.backward())

    def input_gradient(self) -> Array:
        first, rows, (dropout, seed, step) = self._layers[0], len(self._batch), self._input_dropout
        tile = self._tiling.fitting(tiles.HEAD_TILES)[0]
        with self._runtime.active():
            out = self._runtime.empty((rows, first.inputs), np.float32)
            launch = self._tiling.kernel("input_gradient", tile).bind(
                tile.count(rows, first.depth),
                deltas=self._passes.deltas[0],
                weights=first.weights,
                matrix=out,
                rows=rows,
                depth=first.width,
                width=first.depth,
                columns=first.inputs,
                dropout=dropout,
                seed=seed,
                step=step,
            )
            self._launch(launch)
        return out

    def gradients(self) -> tuple[Layer, ...]:
        runtime = self._runtime
        with runtime.active():
            spare = [
                replace(
                    layer,
                    parameters=zeros(runtime, layer.parameters.shape, np.float32),
                    weights=runtime.empty(layer.parameters.shape, self._tiling.dtype),
                )
                for layer in self._layers
            ]
            moves = upload_velocity(runtime, spare, ())
        self._move(moves, [-1.0] * len(spare), 0.0, 0.0)
        return download(runtime, moves)

    def descend(self, rates: Sequence[float], momentum: float, weight_decay: float) -> None:
        self._move(self._velocity, rates, momentum, weight_decay)

    def layers(self) -> tuple[Layer, ...]:
        return download(self._runtime, {layer: layer.parameters for layer in self._layers})

    def velocity(self) -> tuple[Layer, ...]:
        return download(self._runtime, self._velocity)

    def _move(
        self,
        velocity: Mapping[DeviceLayer, Array],
        rates: Sequence[float],
        momentum: float,
        decay: float,
    ) -> None:
        updates = self._passes.updates(
            self._batch, velocity, self._rate_one, rates, momentum=momentum, weight_decay=decay
        )
        with self._runtime.active():
            self._launch(*updates)

    def _launch(self, *launches: Launch) -> None:
        for launch in launches:
            self._runtime.launch(launch)


def cross_entropy(runtime: Runtime, logits: Array, objective: Objective) -> tuple[Array, Array]:
    check_indexable(*logits.shape)
    rows, width = logits.shape
    losses, gradient = runtime.empty(rows, np.float32), runtime.empty(logits.shape, np.float32)
    settings = objective_settings(objective)
    launch = Kernel.of("cross_entropy", _THREADS, 0, TILE_ROWS=_ROWS_PER_BLOCK, **settings).bind(
        blocks_for(rows, _ROWS_PER_BLOCK),
        **upload_objective(runtime, objective),
        logits=on_device(runtime, logits),
        rows=rows,
        width=width,
        deltas=gradient,
        losses=losses,
    )
    runtime.launch(launch)
    return losses, gradient
