"""Linear algebra on the kernels, for the host's work between one fit and the next.

NumPy's BLAS ignores ``threads``, and its threads spin on beside ours long after each call.
"""

import numpy as np

from fastasc.backend.cpu.machine import Machine
from fastasc.backend.cpu.panels import PanelLayer, from_panels, to_panels, zero_panels
from fastasc.backend.values import Floats

_LARGEST_FOR_LAPACK = 64
"""It factorises and inverts so small a matrix on the caller's thread."""


def product(left: Floats, right: Floats) -> Floats:
    """``left @ right``, on the caller's thread."""
    machine, (rows, terms), columns = Machine(threads=1), left.shape, right.shape[1]
    kernels, width = machine.kernels, machine.kernels.PANEL_WIDTH
    layer = PanelLayer(to_panels(right, terms, width), right[:0], inputs=columns, outputs=terms)
    out = zero_panels(rows, columns, width)
    machine.team.complete(
        kernels.Backward(layer, None, to_panels(left, rows, width), out, hidden=False, dropout=0)
    )
    return from_panels(out, rows, columns)


def inverse_cholesky(covariance: Floats) -> Floats:
    """The upper triangular ``W`` with ``W.T @ covariance @ W = I``, by halves."""
    if len(covariance) <= _LARGEST_FOR_LAPACK:
        return np.linalg.inv(np.linalg.cholesky(covariance)).T
    half = len(covariance) // 2
    first = inverse_cholesky(covariance[:half, :half])
    explained = product(first.T, covariance[:half, half:])
    second = inverse_cholesky(covariance[half:, half:] - product(explained.T, explained))
    corner = -product(first, product(explained, second))
    return np.block([[first, corner], [np.zeros_like(corner.T), second]])
