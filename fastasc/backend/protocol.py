"""The seam between the code that is written once and the code that knows a device."""

from collections.abc import Hashable, Sequence
from contextlib import AbstractContextManager
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.cepstra import CepstrumLayout
from fastasc.backend.degradation import Degradations
from fastasc.backend.filters import Gate, MelBank, Polyphase
from fastasc.backend.mixture import Mixtures
from fastasc.backend.multiscale import Pools
from fastasc.backend.texture import TextureLayout
from fastasc.backend.training import Objective, Training
from fastasc.backend.values import Array, Clips, Floats, Indices, Layer, Network, Scores, Window


class Trainer(Protocol):
    """A network in training."""

    runs_ahead: bool
    """Whether ``run`` only queues its steps, so that any call that waits stalls the device."""

    def run(self, steps: int, rate: float) -> None:
        """Take the next steps, across epochs if need be."""

    def take_loss(self) -> float:
        """Wait, and return the loss summed over the frames shown since the last call.

        Once training has diverged, it is not finite.
        """

    def network(self) -> Network:
        """Wait, and return a copy of the network as it stands."""

    def velocity(self) -> tuple[Layer, ...]:
        """Wait, and return a copy of the learning layers' velocity, to go on from exactly."""


class Classifier(Protocol):
    """A network with one head, ready for inference. Threads may share it."""

    def score(self, frames: Clips) -> Scores: ...

    def activations(self, frames: Clips, layer: int) -> Array:
        """The outputs of ``network.layers[layer]``, with a row for each frame of each clip.

        Those of a hidden layer have passed ReLU, and those of the last are logits.
        """


class Densities(Protocol):
    """Gaussian mixtures, ready for frames. Threads may share them."""

    def score(self, frames: Clips) -> Scores:
        """Here a clip's ``confidence`` is the mean of its frames' log-likelihoods."""

    def em(self, frames: Clips, least_variance: NDArray[np.float64], iterations: int) -> Mixtures:
        """Wait, and return the only mixture after so many steps of expectation-maximisation.

        ``least_variance`` has a floor for each dimension.
        """


class Perceptron(Protocol):
    """ReLU layers whose passes the caller takes one at a time, and in order.

    It trusts ``fastasc.ops`` for that order and for shapes. Matrices are contiguous float32.
    """

    def forward(self, inputs: Array, dropout: tuple[float, ...], step: int) -> Array:
        """The logits, under the masks that a trainer would draw at ``step``."""

    def backward(self, gradient: Array) -> None:
        """Carry the gradient at the logits back to the first layer's outputs."""

    def input_gradient(self) -> Array: ...

    def gradients(self) -> tuple[Layer, ...]:
        """Of each layer. No kernel stores them, so they are spare layers' moves at a rate of -1."""

    def descend(self, rates: Sequence[float], momentum: float, weight_decay: float) -> None: ...

    def layers(self) -> tuple[Layer, ...]: ...

    def velocity(self) -> tuple[Layer, ...]: ...


class Backend(Hashable, Protocol):
    """One device at one precision.

    Calls accept values on the host or in the backend's own memory, and answer in the latter.
    """

    @property
    def description(self) -> str:
        """The device and the precision, in words."""

    @property
    def precision(self) -> Literal["fp32", "bf16"]:
        """Of training's products."""

    @property
    def processor(self) -> str:
        """What decides how the front end rounds, which threads and precision do not."""

    @property
    def jobs(self) -> int:
        """How many independent trainers it pays to run at once, each on a thread of its own."""

    def active(self) -> AbstractContextManager[None]:
        """The context in which any thread may do arithmetic on the backend's arrays."""

    @property
    def cpu_threads(self) -> int:
        """How many threads its kernels run on, or 0 if they run on a GPU."""

    def for_readers(self, count: int) -> "Backend | None":
        """The backend for each of so many threads that take the frames of what they read.

        None if they should leave that to one thread, which makes large batches.
        """

    @property
    def spare_bytes(self) -> int:
        """How much more ``hold`` would take now. It is 0 if the backend's memory is the host's."""

    def hold(self, frames: Clips) -> Clips:
        """Move frames that will be read many times into the backend's memory, if they fit."""

    def to_host(self, array: Array) -> Floats: ...

    def concatenate(self, arrays: Sequence[Array]) -> Array:
        """Join float32 arrays along their first axis. A single one may come back uncopied."""

    def pack(self, frames: Clips) -> Array:
        """A copy of the clips' values, end to end."""

    def moments(self, rows: Clips) -> NDArray[np.float64]:
        """Wait, and return clips × 2 × width: the sums of each clip's rows and of their squares."""

    def silent_frames(self, frames: Array, gate: Gate) -> Indices:
        """Wait, and return the numbers of the silent rows of frames × bands, in order."""

    def resample(self, samples: Clips, polyphase: Polyphase) -> Clips:
        """The clips at another rate, end to end."""

    def logmel(self, samples: Clips, bank: MelBank) -> Clips:
        """Each clip's ``log(mel power + LOG_FLOOR)`` as frames × bands, end to end."""

    def cepstra(self, frames: Clips, layout: CepstrumLayout) -> Array:
        """A row of MFCCs, deltas and accelerations for each frame, end to end."""

    def texture(self, windows: Clips, layout: TextureLayout) -> Array:
        """A row of statistics for each window of frames."""

    def degrade(self, clips: Clips, degradations: Degradations) -> Clips:
        """A degraded copy of each clip of log-mel frames, end to end."""

    def pool_frames(self, frames: Clips, pools: Pools) -> Clips:
        """Each clip's rows of pools over time, end to end."""

    def contrasts(self, cells: Clips, backgrounds: Clips) -> Clips:
        """The ``multiscale.CHANNELS`` of each cell. Both kinds of clips lie end to end."""

    def stack(self, frames: Clips, window: Window) -> Array:
        """A row for each frame of each clip: its window."""

    def cross_entropy(self, logits: Array, objective: Objective) -> tuple[Array, Array]:
        """The loss of each row, which stands for a clip, and the gradient of their mean."""

    def perceptron(
        self, layers: Sequence[Layer], velocity: Sequence[Layer], seed: int
    ) -> Perceptron:
        """With no velocity, the layers rest."""

    def trainer(self, training: Training) -> Trainer: ...

    def classifier(self, network: Network) -> Classifier: ...

    def mixtures(self, mixtures: Mixtures) -> Densities: ...
