"""The backend protocol on a GPU."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.cepstra import CepstrumLayout
from fastasc.backend.cuda import clips, front_end
from fastasc.backend.cuda.batches import stack
from fastasc.backend.cuda.classifier import CudaClassifier
from fastasc.backend.cuda.mixtures import CudaMixtures
from fastasc.backend.cuda.perceptron import CudaPerceptron, cross_entropy
from fastasc.backend.cuda.runtime import Runtime, on_device
from fastasc.backend.cuda.tiles import TENSOR_CORE_CAPABILITY, Tiling
from fastasc.backend.cuda.trainer import CudaTrainer
from fastasc.backend.degradation import Degradations
from fastasc.backend.filters import Gate, MelBank, Polyphase
from fastasc.backend.mixture import Mixtures
from fastasc.backend.multiscale import Pools
from fastasc.backend.texture import TextureLayout
from fastasc.backend.training import Objective, Training
from fastasc.backend.values import Array, Clips, Floats, Indices, Layer, Network, Window

_SHARE_OF_MEMORY_FOR_FRAMES = 0.75


@dataclass(frozen=True)
class CudaBackend:
    runtime: Runtime
    fp32: bool = False

    @property
    def description(self) -> str:
        gpu = self.runtime.gpu
        return f"{gpu.name} (sm_{gpu.capability}, {self.precision})"

    @property
    def precision(self) -> Literal["fp32", "bf16"]:
        return "bf16" if self._tiling.bf16 else "fp32"

    @property
    def processor(self) -> str:
        return "cuda"

    @property
    def jobs(self) -> int:
        return 8  # CUDA's default number of hardware queues

    def active(self) -> AbstractContextManager[None]:
        return self.runtime.active()

    @property
    def cpu_threads(self) -> int:
        return 0

    def for_readers(self, count: int) -> None:
        return None

    @property
    def spare_bytes(self) -> int:
        with self.runtime.active():
            return int(_SHARE_OF_MEMORY_FOR_FRAMES * self.runtime.free_bytes())

    def hold(self, frames: Clips) -> Clips:
        with self.runtime.active():
            if not self.runtime.owns(frames.values) and frames.values.nbytes > self.spare_bytes:
                return frames
            values = on_device(self.runtime, frames.values)
            self.runtime.wait()  # other threads read them, on other streams
        return frames if values is frames.values else replace(frames, values=values)

    def to_host(self, array: Array) -> Floats:
        with self.runtime.active():
            return self.runtime.read(array) if self.runtime.owns(array) else np.asarray(array)

    def concatenate(self, arrays: Sequence[Array]) -> Array:
        with self.runtime.active():
            return clips.concatenate(self.runtime, arrays)

    def pack(self, frames: Clips) -> Array:
        with self.runtime.active():
            return clips.pack(self.runtime, frames)

    def moments(self, rows: Clips) -> NDArray[np.float64]:
        with self.runtime.active():
            return clips.moments(self.runtime, rows)

    def silent_frames(self, frames: Array, gate: Gate) -> Indices:
        with self.runtime.active():
            return front_end.silent_frames(self.runtime, frames, gate)

    def resample(self, samples: Clips, polyphase: Polyphase) -> Clips:
        with self.runtime.active():
            return front_end.resample(self.runtime, samples, polyphase)

    def logmel(self, samples: Clips, bank: MelBank) -> Clips:
        with self.runtime.active():
            return front_end.logmel(self.runtime, samples, bank)

    def cepstra(self, frames: Clips, layout: CepstrumLayout) -> Array:
        layout.check(frames)
        with self.runtime.active():
            return front_end.cepstra(self.runtime, frames, layout)

    def texture(self, windows: Clips, layout: TextureLayout) -> Array:
        layout.check(windows)
        with self.runtime.active():
            return front_end.texture(self.runtime, windows, layout)

    def degrade(self, clips: Clips, degradations: Degradations) -> Clips:
        degradations.check(clips)
        with self.runtime.active():
            return front_end.degrade(self.runtime, clips, degradations)

    def pool_frames(self, frames: Clips, pools: Pools) -> Clips:
        with self.runtime.active():
            return front_end.pool_frames(self.runtime, frames, pools)

    def contrasts(self, cells: Clips, backgrounds: Clips) -> Clips:
        with self.runtime.active():
            return front_end.contrasts(self.runtime, cells, backgrounds)

    def stack(self, frames: Clips, window: Window) -> Array:
        window.check_frames(frames)
        with self.runtime.active():
            return stack(self.runtime, frames, window)

    def cross_entropy(self, logits: Array, objective: Objective) -> tuple[Array, Array]:
        objective.check_logits(logits)
        with self.runtime.active():
            return cross_entropy(self.runtime, logits, objective)

    def perceptron(
        self, layers: Sequence[Layer], velocity: Sequence[Layer], seed: int
    ) -> CudaPerceptron:
        with self.runtime.active():
            return CudaPerceptron(self.runtime, self._tiling, layers, velocity, seed)

    def trainer(self, training: Training) -> CudaTrainer:
        training = replace(training, frames=self.hold(training.frames))
        with self.runtime.active():
            return CudaTrainer(self.runtime, self._tiling, training)

    def classifier(self, network: Network) -> CudaClassifier:
        with self.runtime.active():
            return CudaClassifier(self.runtime, self._tiling, network)

    def mixtures(self, mixtures: Mixtures) -> CudaMixtures:
        return CudaMixtures(self.runtime, mixtures)

    @property
    def _tiling(self) -> Tiling:
        gpu = self.runtime.gpu
        return Tiling(gpu, bf16=not self.fp32 and gpu.capability >= TENSOR_CORE_CAPABILITY)
