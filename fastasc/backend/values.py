"""Clips, networks and scores, as they cross the seam.

Every value that crosses it checks itself when it is made, so kernels never see a wrong shape,
label or index.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastasc.errors import InputError

type Array = Any
"""A NumPy array, or an array in the memory of the backend at hand."""
type Floats = NDArray[np.float32]
type Indices = NDArray[np.int64]
type Link = Literal["softmax", "sigmoid"]
"""From logits to probabilities: a head's classes exclude each other, or each stands alone."""

_NO_CLIP, _OUTSIDE = "There is no clip, or an empty one.", "A clip reaches outside its array."


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)


def require_floats(array: Array, name: str, *dimensions: int) -> None:
    if array.dtype != np.float32 or not array.flags.c_contiguous or array.ndim not in dimensions:
        raise InputError(
            f"{name} must be contiguous float32 with {' or '.join(map(str, dimensions))} "
            f"dimensions, not {array.dtype} of shape {array.shape}."
        )


def places_within(lengths: Indices) -> Indices:
    """0, 1, 2 and so on, afresh for each of these runs."""
    return np.arange(lengths.sum()) - (lengths.cumsum() - lengths).repeat(lengths)


@dataclass(frozen=True, eq=False)
class Clips:
    """Clips of unequal length in one array, of samples or of frames × bands.

    Clip ``c`` is ``values[starts[c]:starts[c] + lengths[c]]``. Clips may overlap or repeat.
    """

    values: Array
    starts: Indices
    lengths: Indices

    def __post_init__(self) -> None:
        require_floats(self.values, "Clips", 1, 2)
        starts, lengths = self.starts, self.lengths
        require(
            starts.dtype == lengths.dtype == np.int64
            and starts.shape == lengths.shape == (len(starts),),
            "Each clip needs one int64 start and length.",
        )
        # On a few values, argmin takes a fifth of the time of min.
        require(len(starts) and lengths[lengths.argmin()] > 0, _NO_CLIP)
        stops = starts + lengths
        require(
            starts[starts.argmin()] >= 0 and stops[stops.argmax()] <= len(self.values), _OUTSIDE
        )

    @classmethod
    def packed(cls, values: Array, lengths: ArrayLike) -> Self:
        """Clips that lie end to end."""
        lengths = np.array(lengths, np.int64)
        require(lengths.ndim == 1 and len(lengths) and lengths[lengths.argmin()] > 0, _NO_CLIP)
        offsets = _offsets(lengths)
        require(offsets[-1] <= len(values), _OUTSIDE)
        return cls._end_to_end(values, offsets[:-1], lengths, offsets)

    @classmethod
    def single(cls, values: Array) -> Self:
        return cls._end_to_end(values, *_bounds_of_one(len(values)))

    @classmethod
    def _end_to_end(
        cls, values: Array, starts: Indices, lengths: Indices, offsets: Indices
    ) -> Self:
        """Without the checks of clips that lie anywhere, which would slow a short call."""
        require_floats(values, "Clips", 1, 2)
        clips = object.__new__(cls)
        vars(clips).update(values=values, starts=starts, lengths=lengths, offsets=offsets)
        return clips

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, clip: int) -> Array:
        start = int(self.starts[clip])
        return self.values[start : start + int(self.lengths[clip])]

    def take(self, clips: Sequence[int] | NDArray[np.integer]) -> Self:
        """Some of the clips, without copying their values."""
        return type(self)(self.values, self.starts[clips], self.lengths[clips])

    def followed_by(self, *others: "Clips") -> Self:
        """These clips and then others in the same array, without copying their values."""
        starts = [self.starts, *(other.starts for other in others)]
        lengths = [self.lengths, *(other.lengths for other in others)]
        return type(self)(self.values, np.concatenate(starts), np.concatenate(lengths))

    @cached_property
    def offsets(self) -> Indices:
        """Where each clip would start if they lay end to end, and then the total length."""
        return _offsets(self.lengths)

    @property
    def total(self) -> int:
        return int(self.offsets[-1])


@lru_cache(maxsize=64)
def _bounds_of_one(length: int) -> tuple[Indices, Indices, Indices]:
    """A lone clip's starts, lengths and offsets. They are shared, so none may change them."""
    require(length, _NO_CLIP)
    offsets = np.array((0, length), np.int64)
    offsets.flags.writeable = False
    return offsets[:1], offsets[1:], offsets


def _offsets(lengths: Indices) -> Indices:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, out=offsets[1:])
    return offsets


@dataclass(frozen=True, eq=False)
class Layer:
    """``outputs = inputs @ weights + bias``, on the host."""

    weights: Floats
    bias: Floats

    def __post_init__(self) -> None:
        require_floats(self.weights, "Weights", 2)
        require_floats(self.bias, "A bias", 1)
        require(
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
        require_floats(self.mean, "The normaliser's mean", 1)
        require_floats(self.scale, "The normaliser's scale", 1)
        require(
            self.mean.shape == self.scale.shape and self.bands and self.context > 0,
            "A window needs a frame, and a mean and a scale for each band.",
        )

    @property
    def bands(self) -> int:
        return len(self.mean)

    def check_frames(self, frames: Clips) -> None:
        if frames.values.shape[1:] != self.mean.shape:
            raise InputError(
                f"The network reads frames of {self.bands} values, "
                f"not an array of shape {frames.values.shape}."
            )


@dataclass(frozen=True, eq=False)
class Network(Window):
    """ReLU layers over a window of frames.

    The last layer holds the heads side by side; ``heads`` counts the classes of each.
    """

    layers: tuple[Layer, ...]
    heads: tuple[int, ...]
    link: Link = "softmax"

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self.layers
            and self.layers[0].inputs == self.context * self.bands
            and all(low.outputs == high.inputs for low, high in pairwise(self.layers))
            and self.layers[-1].outputs == sum(self.heads)
            and min(self.heads) > 0,
            "The network's normaliser, layers and heads do not fit together.",
        )

    def check_layer(self, layer: int) -> None:
        require(
            0 <= layer < len(self.layers),
            f"The network has layers 0 to {len(self.layers) - 1}, and no layer {layer}.",
        )


@dataclass(frozen=True, eq=False)
class Scores:
    """Two float32 arrays of clips × classes, in the backend's memory. Softmax's rows sum to 1."""

    confidence: Array
    """The mean of the frames' probabilities: Xu's Eq. 3."""
    votes: Array
    """The share of frames that each class wins. A tie goes to the first."""
    novelty: Array | None = None
    """For each clip, how unlike the training clips it is, if the predictor can tell."""
