"""A polyphase filter as the banded matrices that the resampling kernel multiplies by."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fastasc.backend.cpu.panels import zero_panels
from fastasc.backend.filters import Polyphase
from fastasc.backend.values import Floats, Indices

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


@lru_cache(maxsize=8)
def band_filter(polyphase: Polyphase, width: int) -> BandedFilter:
    up, down, taps = polyphase.up, polyphase.down, polyphase.taps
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
