"""The plain values that cross the backend seam.

Each checks itself when it is made, so kernels never see a wrong shape, label or index.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastasc.errors import InputError

Array: TypeAlias = Any
"""A NumPy array, or an array in the memory of the backend at hand."""
Floats: TypeAlias = NDArray[np.float32]
Indices: TypeAlias = NDArray[np.int64]

LOG_FLOOR = 1e-10
"""Added to each band's power before the logarithm."""


def _require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)


def _require_floats(array: Array, name: str, *dimensions: int) -> None:
    if array.dtype != np.float32 or not array.flags.c_contiguous or array.ndim not in dimensions:
        raise InputError(
            f"{name} must be contiguous float32 with {' or '.join(map(str, dimensions))} "
            f"dimensions, not {array.dtype} of shape {array.shape}."
        )


@dataclass(frozen=True, eq=False)
class Clips:
    """Clips of unequal length in one array, of samples or of frames × bands.

    Clip ``c`` is ``values[starts[c]:starts[c] + lengths[c]]``. Clips may overlap or repeat.
    """

    values: Array
    starts: Indices
    lengths: Indices

    def __post_init__(self) -> None:
        _require_floats(self.values, "Clips", 1, 2)
        for indices in (self.starts, self.lengths):
            _require(
                indices.dtype == np.int64 and indices.shape == (len(self),),
                "Each clip needs one int64 start and length.",
            )
        _require(len(self) and self.lengths.min() > 0, "There is no clip, or an empty one.")
        _require(
            self.starts.min() >= 0 and (self.starts + self.lengths).max() <= len(self.values),
            "A clip reaches outside its array.",
        )

    @classmethod
    def packed(cls, values: Array, lengths: ArrayLike) -> Self:
        """Clips that lie end to end."""
        lengths = np.array(lengths, np.int64)
        return cls(values, lengths.cumsum() - lengths, lengths)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, clip: int) -> Array:
        start = int(self.starts[clip])
        return self.values[start : start + int(self.lengths[clip])]

    def take(self, clips: Sequence[int] | NDArray[np.integer]) -> Self:
        """Some of the clips, without copying their values."""
        return type(self)(self.values, self.starts[clips], self.lengths[clips])

    @cached_property
    def offsets(self) -> Indices:
        """Where each clip would start if they lay end to end, and then the total length."""
        return np.concatenate(([0], self.lengths.cumsum()))

    @property
    def total(self) -> int:
        return int(self.offsets[-1])


@dataclass(frozen=True, eq=False)
class Polyphase:
    """A filter that resamples by ``up / down``, where ``up = len(taps)``.

    With ``whole, phase = divmod(n * down, up)``, output ``n`` is the sum over ``t`` of
    ``taps[phase, t] * input[whole - lead + t]``. The input is zero outside its clip.
    """

    taps: Floats
    down: int
    lead: int

    def __post_init__(self) -> None:
        _require_floats(self.taps, "Filter taps", 2)
        _require(
            self.taps.size and self.down > 0 and 0 <= self.lead < self.taps.shape[1],
            "A resampling filter needs taps, a positive step and a lead within its taps.",
        )

    @property
    def up(self) -> int:
        return len(self.taps)

    def output_lengths(self, lengths: Indices) -> Indices:
        return -(-lengths * self.up // self.down)


@dataclass(frozen=True, eq=False)
class MelBank:
    """An analysis window, padded to the FFT size, and mel filters of bands × bins.

    Frame ``f`` starts at sample ``f * hop - n_fft // 2``; the input is zero outside its clip.
    """

    window: Floats
    hop: int
    filters: Floats
    depth: float = math.inf
    """No band's logarithm lies further than this below that of its frame's loudest."""

    def __post_init__(self) -> None:
        _require_floats(self.window, "The window", 1)
        _require_floats(self.filters, "Mel filters", 2)
        _require(self.n_fft > 1 and self.hop > 0, "The FFT size or the hop is too small.")
        _require(
            self.bands and self.filters.shape[1] == self.n_fft // 2 + 1,
            "Mel filters need a column for each bin of the FFT.",
        )

    @property
    def n_fft(self) -> int:
        return len(self.window)

    @property
    def bands(self) -> int:
        return len(self.filters)

    @cached_property
    def spans(self) -> NDArray[np.int32]:
        """For each band, its first bin and the bin after its last. Outside them it is zero."""
        used = self.filters != 0
        first, stop = used.argmax(axis=1), used.shape[1] - used[:, ::-1].argmax(axis=1)
        return np.stack([first, stop * used.any(axis=1)], axis=1).astype(np.int32)

    def output_lengths(self, lengths: Indices) -> Indices:
        return 1 + (lengths - self.n_fft % 2) // self.hop


@dataclass(frozen=True, eq=False)
class Layer:
    """``outputs = inputs @ weights + bias``, on the host."""

    weights: Floats
    bias: Floats

    def __post_init__(self) -> None:
        _require_floats(self.weights, "Weights", 2)
        _require_floats(self.bias, "A bias", 1)
        _require(
            self.weights.size and len(self.bias) == self.outputs,
            "A layer needs weights, and a bias for each output.",
        )

    def __iter__(self) -> Iterator[Floats]:
        return iter((self.weights, self.bias))

    @property
    def inputs(self) -> int:
        return len(self.weights)

    @property
    def outputs(self) -> int:
        return int(self.weights.shape[1])


@dataclass(frozen=True, eq=False)
class Window:
    """``context`` frames side by side, each normalised as ``(frame - mean) * scale``.

    The window of frame ``f`` starts at ``f - context // 2``, and repeats its clip's edge frames.
    """

    mean: Floats
    scale: Floats
    context: int

    def __post_init__(self) -> None:
        _require_floats(self.mean, "The normaliser's mean", 1)
        _require_floats(self.scale, "The normaliser's scale", 1)
        _require(
            self.mean.shape == self.scale.shape and self.bands and self.context > 0,
            "A window needs a frame, and a mean and a scale for each band.",
        )

    @property
    def bands(self) -> int:
        return len(self.mean)

    def check_frames(self, frames: Clips) -> None:
        _require(
            frames.values.shape[1:] == (self.bands,),
            f"The network reads frames of {self.bands} values, "
            f"not an array of shape {frames.values.shape}.",
        )


@dataclass(frozen=True, eq=False)
class Network(Window):
    """ReLU layers over a window of frames.

    The last layer holds the softmax heads side by side; ``heads`` counts the classes of each.
    """

    layers: tuple[Layer, ...]
    heads: tuple[int, ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        _require(
            self.layers
            and self.layers[0].inputs == self.context * self.bands
            and all(low.outputs == high.inputs for low, high in pairwise(self.layers))
            and self.layers[-1].outputs == sum(self.heads)
            and min(self.heads) > 0,
            "The network's normaliser, layers and heads do not fit together.",
        )

    def check_layer(self, layer: int) -> None:
        _require(
            0 <= layer < len(self.layers),
            f"The network has layers 0 to {len(self.layers) - 1}, and no layer {layer}.",
        )


@dataclass(frozen=True, eq=False)
class Objective:
    """Xu's Eq. 4: the sum of each head's cross-entropy, times its entry in ``weights``.

    ``heads`` counts the classes of each, and ``targets`` is clips × heads.
    """

    targets: NDArray[np.int32]
    heads: tuple[int, ...]
    weights: tuple[float, ...]

    def __post_init__(self) -> None:
        _require(
            self.targets.dtype == np.int32
            and self.targets.flags.c_contiguous
            and self.targets.shape[1:] == (len(self.heads),)
            and ((self.targets >= 0) & (self.targets < self.heads)).all(),
            "Each clip needs an int32 class of each head.",
        )
        _require(len(self.weights) == len(self.heads), "Each head needs a weight.")

    def check_logits(self, logits: Array) -> None:
        _require_floats(logits, "Logits", 2)
        _require(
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
    targets: NDArray[np.int32]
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
        _require(len(self.objective.targets) == len(self.frames), "Each clip needs its targets.")
        _require(
            len(self.dropout) == depth and all(0 <= np.float32(p) < 1 for p in self.dropout),
            "Each layer needs a dropout rate of at least 0 and less than 1.",
        )
        _require(self.batch_size > 0, "The batch size must be positive.")
        _require(0 <= self.frozen < depth, "At least the last layer must learn.")
        _require(0 <= self.seed < 2**32, "The seed must fit in 32 bits.")
        _require(0 <= self.first_step < 2**32, "The step must fit in 32 bits.")
        _require(0 <= self.mixup <= 1, "A partner's share must be from 0 to 1.")
        if self.jitter is not None:
            _require_floats(self.jitter, "The jitter", 1)
            _require(len(self.jitter) == self.network.bands, "The jitter needs a value a band.")
        _require(
            len(self.rate_shares) in (0, depth) and all(0 <= s < np.inf for s in self.rate_shares),
            "Each layer needs a finite share of the learning rate, of at least 0.",
        )
        shapes = [layer.weights.shape for layer in self.network.layers[self.frozen :]]
        _require(
            not self.velocity or [layer.weights.shape for layer in self.velocity] == shapes,
            "The velocity does not fit the layers that learn.",
        )

    @property
    def steps_per_epoch(self) -> int:
        return -(-self.frames.total // self.batch_size)

    @cached_property
    def objective(self) -> Objective:
        return Objective(self.targets, self.network.heads, self.head_weights)

    def rate_share(self, layer: int) -> float:
        return self.rate_shares[layer] if self.rate_shares else 1.0


@dataclass(frozen=True, eq=False)
class Scores:
    """Two float32 arrays of clips × classes, in the backend's memory. Each row sums to 1."""

    confidence: Array
    """The mean of the frames' probabilities: Xu's Eq. 3."""
    votes: Array
    """The share of frames that each class wins. A tie goes to the first."""
