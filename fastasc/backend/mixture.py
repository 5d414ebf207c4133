"""Gaussian mixtures with diagonal covariance, as they cross the seam."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fastasc.backend.values import Clips, Floats
from fastasc.errors import InputError

MOST_COMPONENTS = 256
LEAST_COUNT = 1e-6
"""Of frames. In EM it keeps a component that has lost them all in place, with next to no weight."""


@dataclass(frozen=True, eq=False)
class Mixtures:
    """One for each class, on the host.

    A component's weighted log-density is ``peaks - sum((frame * scales - means * scales) ** 2)``.
    That costs no more than the expanded square, which would cancel in float32.
    """

    weights: Floats
    """Classes × components."""
    means: Floats
    """Classes × components × dims, as are the variances."""
    variances: Floats

    def __post_init__(self) -> None:
        arrays = (self.weights, self.means, self.variances)
        if not (
            all(a.dtype == np.float32 and a.size and np.isfinite(a).all() for a in arrays)
            and self.means.ndim == 3
            and self.means.shape == self.variances.shape
            and self.means.shape[:2] == self.weights.shape
            and self.components <= MOST_COMPONENTS
            and min(self.weights.min(), self.variances.min()) > 0
        ):
            raise InputError(
                f"A mixture needs 1 to {MOST_COMPONENTS} components, each with a positive weight, "
                "means and positive variances, as finite float32."
            )
        object.__setattr__(self, "means", np.ascontiguousarray(self.means))

    @classmethod
    def one(cls, *parameters: NDArray[np.floating]) -> Self:
        """A single mixture, from its weights, means and variances."""
        return cls(*(values[None].astype(np.float32) for values in parameters))

    @property
    def classes(self) -> int:
        return len(self.weights)

    @property
    def components(self) -> int:
        return int(self.weights.shape[1])

    @property
    def dims(self) -> int:
        return int(self.means.shape[2])

    @cached_property
    def scales(self) -> Floats:
        return np.ascontiguousarray(np.sqrt(0.5 / self.variances), np.float32)

    @cached_property
    def peaks(self) -> Floats:
        spread = np.log(2 * np.pi * self.variances.astype(np.float64)).sum(axis=2) / 2
        return np.ascontiguousarray(np.log(self.weights) - spread, np.float32)

    def check_frames(self, frames: Clips) -> None:
        if frames.values.shape[1:] != (self.dims,):
            raise InputError(
                f"The mixtures read frames of {self.dims} values, "
                f"not an array of shape {frames.values.shape}."
            )
