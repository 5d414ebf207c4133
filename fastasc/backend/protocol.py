"""The seam between the code that is written once and the code that knows a device."""

from collections.abc import Sequence
from typing import Protocol

from fastasc.backend.cepstra import CepstrumLayout
from fastasc.backend.mixture import Mixtures, Moments
from fastasc.backend.texture import TextureLayout
from fastasc.backend.values import (
    Array,
    Clips,
    Floats,
    Layer,
    MelBank,
    Network,
    Polyphase,
    Scores,
    Training,
)


class Trainer(Protocol):
    """A network in training."""

    def run(self, steps: int, rate: float) -> None:
        """Take the next steps, across epochs if need be. May return before they are done."""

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

    def moments(self, frames: Clips) -> Moments:
        """Wait, and return the E-step of the only mixture."""


class Backend(Protocol):
    """One device at one precision.

    Calls accept values on the host or in the backend's own memory, and answer in the latter.
    """

    @property
    def description(self) -> str:
        """The device and the precision, in words."""

    @property
    def jobs(self) -> int:
        """How many independent trainers it pays to run at once, each on a thread of its own."""

    def hold(self, frames: Clips) -> Clips:
        """Move frames that will be read many times into the backend's memory, if they fit."""

    def to_host(self, array: Array) -> Floats: ...

    def concatenate(self, arrays: Sequence[Array]) -> Array:
        """Join float32 arrays along their first axis."""

    def resample(self, samples: Clips, polyphase: Polyphase) -> Clips:
        """The clips at another rate, end to end."""

    def logmel(self, samples: Clips, bank: MelBank) -> Clips:
        """Each clip's ``log(mel power + LOG_FLOOR)`` as frames × bands, end to end."""

    def cepstra(self, frames: Clips, layout: CepstrumLayout) -> Array:
        """A row of MFCCs, deltas and accelerations for each frame, end to end."""

    def texture(self, windows: Clips, layout: TextureLayout) -> Array:
        """A row of statistics for each window of frames."""

    def trainer(self, training: Training) -> Trainer: ...

    def classifier(self, network: Network) -> Classifier: ...

    def mixtures(self, mixtures: Mixtures) -> Densities: ...
