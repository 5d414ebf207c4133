"""Earlier names of what is now in ``head``."""

from fastasc.learning.head import LEAST_PROBABILITY
from fastasc.learning.head import fit_inverse_temperature as fit_sharpness
from fastasc.learning.head import tempered as sharpened

__all__ = ["LEAST_PROBABILITY", "LEAST_SHARPNESS", "MOST_SHARPNESS", "fit_sharpness", "sharpened"]

LEAST_SHARPNESS, MOST_SHARPNESS = 1 / 8, 8
