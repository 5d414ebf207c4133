"""How far an accuracy can be trusted, when the clips of a recording are right or wrong together."""

import math

import numpy as np
from numpy.typing import NDArray

_Z = 1.959963984540054
"""95 % of a normal distribution lies within so many deviations."""


def accuracy_interval(right: NDArray[np.bool_], groups: NDArray[np.integer]) -> tuple[float, float]:
    """Wilson's 95 % interval, for as many independent clips as these are worth.

    Groups are numbered from 0. If each clip is its own, they are worth their number.
    """
    sizes, hits = np.bincount(groups), np.bincount(groups, right)
    clips, share = len(right), float(right.mean())
    between_groups = np.sum((hits - share * sizes) ** 2)
    if_independent = clips * share * (1 - share)
    # Their ratio is the design effect. A few mistakes cannot show that whole recordings fail, so
    # each gets half of what one such recording, of the usual size, would add.
    usual = np.sum(sizes**2) / clips
    effect = (between_groups + usual**2 / 2) / (if_independent + usual / 2)
    pull = _Z**2 * max(float(effect), 1) / clips
    centre, radius = share + pull / 2, math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return max((centre - radius) / (1 + pull), 0.0), min((centre + radius) / (1 + pull), 1.0)
