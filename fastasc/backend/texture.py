"""The layout of a texture: the statistics that sum up a window of log-mel frames.

A row holds each band's mean, the cepstrum of those means, and then each of ``STATISTICS`` for each
group of three bands. It may end with the ``DYNAMICS`` of the whole spectrum. ``docs/recipes.md``
defines them, and ``texture.h`` and ``dynamics.h`` have their formulas.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, product

import numpy as np

from fastasc.backend.cepstra import cosines
from fastasc.backend.values import Clips, Floats
from fastasc.errors import InputError

MOST_BANDS = 512
LONGEST_WINDOW = 2048
"""In frames."""
BANDS_PER_GROUP = 3
STATISTICS = (
    *("deviation", "peak", "trough"),
    *(f"ripple {bands}" for bands in (1, 2, 4)),
    *(f"change {frames}" for frames in (1, 2, 4, 8, 16, 32)),
    *(f"asymmetry {frames}" for frames in (1, 4, 16)),
    *(f"coherence {frames}" for frames in (1, 4, 16)),
)
CONTOURS = ("loudness", "centroid", "spread", "flatness")
LAG_RANGES = (*pairwise((1, 2, 3, 5, 8, 12, 18, 27, 41, 62, 93)),)
DYNAMICS = (
    *map(" ".join, product(CONTOURS, ("mean", "variance", "change", "drift", "correlation"))),
    *(f"{kind} rhythm {lag}" for kind in ("level", "onset") for lag, _ in LAG_RANGES),
    *(f"ripple {bands} persistence {frames}" for bands in (1, 2, 4) for frames in (1, 4, 16)),
)


@dataclass(frozen=True)
class TextureLayout:
    bands: int
    exponent: float = 0.0
    """If not 0, the statistics are of the powers raised to this, in place of their logarithms."""
    dynamics: bool = False

    def __post_init__(self) -> None:
        if not 0 < self.bands <= MOST_BANDS:
            raise InputError(f"A texture takes 1 to {MOST_BANDS} bands, not {self.bands}.")
        if self.exponent and not 0.01 <= self.exponent <= 1:
            raise InputError(f"A texture's exponent is 0, or from 0.01 to 1, not {self.exponent}.")

    @property
    def groups(self) -> int:
        return -(-self.bands // BANDS_PER_GROUP)

    @property
    def width(self) -> int:
        return 2 * self.bands + len(STATISTICS) * self.groups + self.dynamics * len(DYNAMICS)

    @property
    def names(self) -> list[str]:
        """Of a row's values. The number of any band, coefficient or group is in brackets."""
        counts = {"mean": self.bands, "cepstrum": self.bands} | dict.fromkeys(
            STATISTICS, self.groups
        )
        names = [f"{kind}[{index}]" for kind, count in counts.items() for index in range(count)]
        return [*names, *DYNAMICS * self.dynamics]

    @cached_property
    def cosines(self) -> Floats:
        return cosines(self.bands, self.bands)

    @property
    def level_direction(self) -> Floats:
        """How a row moves when 1 is added to every value of its window."""
        direction = np.zeros(self.width, np.float32)
        direction[: self.bands], direction[self.bands] = 1, np.sqrt(self.bands)
        return direction

    def check(self, windows: Clips) -> None:
        if windows.values.shape[1:] != (self.bands,) or windows.lengths.max() > LONGEST_WINDOW:
            raise InputError(
                f"A texture's window is at most {LONGEST_WINDOW} frames of {self.bands} bands."
            )
