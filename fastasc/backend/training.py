"""A run of SGD and its loss, as they cross the seam."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.values import (
    Array,
    Clips,
    Floats,
    Layer,
    Link,
    Network,
    require,
    require_floats,
)

type Targets = NDArray[np.int32] | Floats
"""A class of each head, as rows × heads, or a probability of each class, as rows × classes."""


@dataclass(frozen=True, eq=False)
class Objective:
    """Xu's Eq. 4: the sum of each head's cross-entropy, times its entry in ``weights``.

    ``heads`` counts the classes of each. A sigmoid head's cross-entropy is the sum of its classes'
    binary ones, and its targets must be probabilities.
    """

    targets: Targets
    heads: tuple[int, ...]
    weights: tuple[float, ...]
    link: Link = "softmax"

    def __post_init__(self) -> None:
        targets = self.targets
        require(targets.flags.c_contiguous and targets.size, "The targets must be contiguous.")
        if self.soft:
            require(
                targets.shape[1:] == (sum(self.heads),)
                and 0 <= targets.min() <= targets.max() <= 1,
                "Each row needs a probability of each class, from 0 to 1.",
            )
        else:
            require(self.link == "softmax", "Sigmoid heads need float32 targets.")
            require(
                targets.dtype == np.int32
                and targets.shape[1:] == (len(self.heads),)
                and ((targets >= 0) & (targets < self.heads)).all(),
                "Each clip needs an int32 class of each head.",
            )
        require(len(self.weights) == len(self.heads), "Each head needs a weight.")

    @property
    def soft(self) -> bool:
        """Whether the targets are probabilities."""
        return self.targets.dtype == np.float32

    def check_logits(self, logits: Array) -> None:
        require_floats(logits, "Logits", 2)
        require(
            logits.size and logits.shape == (len(self.targets), sum(self.heads)),
            "The logits need a row for each target, and a column for each class.",
        )


@dataclass(frozen=True, eq=False)
class Training:
    """Everything that decides a run of SGD but its length and learning rate.

    An epoch shows each frame of each clip once, in an order drawn from ``seed``. The loss is the
    ``objective``'s mean over the batch. A short last batch is divided as a full one, or a few
    frames would jolt the weights. ``dropout`` is the rate on the inputs of each layer. The first
    ``frozen`` layers do not learn. Weight decay reaches biases too.

    With ``mixup``, each window and its targets are blended with a partner's, whose share is uniform
    up to that much. ``jitter`` (a value a band) is then added, times one normal draw a window.
    """

    network: Network
    frames: Clips
    targets: Targets
    """A row for each clip, or one for each frame of the clips as if they lay end to end."""
    head_weights: tuple[float, ...]
    dropout: tuple[float, ...]
    batch_size: int
    momentum: float
    weight_decay: float
    frozen: int
    seed: int
    mixup: float = 0.0
    jitter: Floats | None = None
    first_step: int = 0
    velocity: tuple[Layer, ...] = ()
    """Of the layers that learn, when a run goes on from ``first_step``. Without it they rest."""
    rate_shares: tuple[float, ...] = ()
    """A factor on the learning rate for each layer, frozen or not. Without them it is 1."""

    def __post_init__(self) -> None:
        depth = len(self.network.layers)
        self.network.check_frames(self.frames)
        require(
            len(self.objective.targets) in (len(self.frames), self.frames.total)
            and len(self.targets) < 2**31,
            "Each clip needs its targets, or each frame does.",
        )
        require(
            len(self.dropout) == depth and all(0 <= np.float32(p) < 1 for p in self.dropout),
            "Each layer needs a dropout rate of at least 0 and less than 1.",
        )
        require(self.batch_size > 0, "The batch size must be positive.")
        require(0 <= self.frozen < depth, "At least the last layer must learn.")
        require(0 <= self.seed < 2**32, "The seed must fit in 32 bits.")
        require(0 <= self.first_step < 2**32, "The step must fit in 32 bits.")
        require(0 <= self.mixup <= 1, "A partner's share must be from 0 to 1.")
        if self.jitter is not None:
            require_floats(self.jitter, "The jitter", 1)
            require(len(self.jitter) == self.network.bands, "The jitter needs a value a band.")
        require(
            len(self.rate_shares) in (0, depth) and all(0 <= s < np.inf for s in self.rate_shares),
            "Each layer needs a finite share of the learning rate, of at least 0.",
        )
        shapes = [layer.weights.shape for layer in self.network.layers[self.frozen :]]
        require(
            not self.velocity or [layer.weights.shape for layer in self.velocity] == shapes,
            "The velocity does not fit the layers that learn.",
        )

    @property
    def steps_per_epoch(self) -> int:
        return -(-self.frames.total // self.batch_size)

    @property
    def by_frame(self) -> bool:
        """Whether each frame has targets of its own."""
        return len(self.targets) != len(self.frames)

    @cached_property
    def objective(self) -> Objective:
        return Objective(self.targets, self.network.heads, self.head_weights, self.network.link)

    def rate_share(self, layer: int) -> float:
        return self.rate_shares[layer] if self.rate_shares else 1.0
