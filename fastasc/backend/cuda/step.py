"""One step of SGD as a list of launches, and the memory that they work in."""

from collections.abc import Sequence

import numpy as np

from fastasc.backend.cuda import tiles
from fastasc.backend.cuda.kernel import Launch
from fastasc.backend.cuda.network import (
    DeviceLayer,
    objective_settings,
    upload_objective,
    upload_velocity,
)
from fastasc.backend.cuda.passes import Passes
from fastasc.backend.cuda.runtime import Runtime, on_device, zeros
from fastasc.backend.training import Training
from fastasc.backend.values import Array


class Step:
    """A launch forward a layer, one backward a hidden layer that learns, and one update."""

    def __init__(
        self,
        runtime: Runtime,
        tiling: tiles.Tiling,
        training: Training,
        layers: Sequence[DeviceLayer],
    ) -> None:
        self._tiling, self._training, self._head = tiling, training, layers[-1]
        rows, frozen = training.batch_size, training.frozen
        self._passes = Passes(
            runtime, tiling, layers, rows, training.dropout, training.seed, frozen
        )
        self.first_step = on_device(runtime, np.array([training.first_step], np.uint32))
        self.rate = zeros(runtime, 1, np.float32)
        self.losses = zeros(runtime, rows, np.float64)
        self.velocity = upload_velocity(runtime, layers[frozen:], training.velocity)
        self._logits = runtime.empty((rows, self._head.width), np.float32)
        self._objective = upload_objective(runtime, training.objective)

    def launches(self, slot: int, batch: Array, row_clips: Array) -> list[Launch]:
        """Step ``first_step + slot``, on a batch that has been gathered."""
        passes, training = self._passes, self._training
        return [
            *passes.forward(batch, self.first_step, slot),
            self._loss(passes.inputs(batch)[-1], row_clips, slot),
            *passes.backward(),
            *passes.updates(
                batch,
                self.velocity,
                self.rate,
                [training.rate_share(index) for index in range(self._head.index + 1)],
                momentum=training.momentum,
                weight_decay=training.weight_decay,
            ),
        ]

    def _loss(self, inputs: Array, row_clips: Array, slot: int) -> Launch:
        tile = self._tiling.choose(tiles.HEAD_TILES, (len(inputs), 1))
        return self._tiling.kernel(
            "loss", tile, **objective_settings(self._training.objective)
        ).bind(
            tile.count(len(inputs), 1),
            **self._head.product(inputs, len(inputs)),
            **self._objective,
            logits=self._logits,
            row_clips=row_clips,
            first_step=self.first_step,
            slot=slot,
            mixup=self._training.mixup,
            seed=self._training.seed,
            deltas=self._passes.deltas[self._head.index],
            losses=self.losses,
        )
