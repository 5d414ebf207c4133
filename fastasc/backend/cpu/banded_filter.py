"""A polyphase filter as the banded matrices that the resampling kernel multiplies by."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fastasc.backend.cpu.panels import zero_panels
from fastasc.backend.filters import Polyphase
from fastasc.backend.values import Floats, Indices

MIRRORED_OUTPUTS = 64
"""In decimation by a whole number, at most so many neighbouring outputs are rounded together."""
_ENOUGH_PANELS = 8
"""In a period this long, a last panel that is partly empty costs little."""


@dataclass(frozen=True, eq=False)
class BandedFilter:
    """Each period of ``inputs`` samples gives ``outputs`` samples.

    Panel ``p`` of those is ``bands[p]`` applied to the period's input from ``shifts[p] - lead`` on.
    """

    bands: Floats
    shifts: Indices
    inputs: int
    outputs: int
    lead: int
    reach: int
    """How many samples a period reads."""
    last_tap: float | None = None
    """If given, the other taps are symmetric, and ``bands`` is their even and their odd half."""


@lru_cache(maxsize=8)
def band_filter(polyphase: Polyphase, width: int) -> BandedFilter:
    up, down, taps = polyphase.up, polyphase.down, polyphase.taps
    if up == 1 and taps.size > 1 and np.allclose(taps[0, :-1], taps[0, -2::-1], 2**-23, 0):
        return _mirrored(polyphase, width)
    cycles = min(width // math.gcd(up, width), -(-_ENOUGH_PANELS * width // up))
    output = np.arange(cycles * up)
    whole, phase = np.divmod(output * down, up)
    panel, lane = np.divmod(output, width)
    shifts = whole[::width].copy()
    delays = whole - shifts[panel]
    bands = zero_panels(int(delays.max()) + taps.shape[1], len(output), width)
    # windows[p, d, lane] is the column of a panel from row d on.
    windows = np.lib.stride_tricks.sliding_window_view(bands, taps.shape[1], 1, writeable=True)
    windows[panel, delays, lane] = taps[phase]
    reach = int(shifts[-1]) + bands.shape[1]
    return BandedFilter(bands, shifts, cycles * down, cycles * up, polyphase.lead, reach)


def _mirrored(polyphase: Polyphase, width: int) -> BandedFilter:
    taps, down = polyphase.taps[0], polyphase.down
    span = (2 * width - 1) * down + len(taps) - 1
    first_panel = np.zeros((span, width), np.float32)
    for output in range(width):
        first_panel[output * down :][: len(taps) - 1, output] = taps[:-1]
    half = -(-span // 2)
    near, far = first_panel[:half], first_panel[::-1][:half]
    bands = zero_panels(half, 2 * width, width)
    bands[:] = (near + far) / 2, (near - far) / 2
    if span % 2:
        bands[0, -1] /= 2  # the middle sample is added to itself
    shifts, outputs = np.zeros(2, np.int64), 2 * width
    return BandedFilter(
        bands, shifts, outputs * down, outputs, polyphase.lead, span + 1, float(taps[-1])
    )
