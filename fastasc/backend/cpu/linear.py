"""Linear algebra on the kernels, for the host's work between one fit and the next.

NumPy's BLAS ignores ``threads``, and its threads spin on beside ours long after each call.
"""

import numpy as np

from fastasc.backend.cpu.machine import Machine
from fastasc.backend.cpu.panels import zero_panels
from fastasc.backend.values import Floats

_LARGEST_FOR_LAPACK = 64
"""It factorises and inverts so small a matrix on the caller's thread."""


def product(left: Floats, right: Floats) -> Floats:
    """``left @ right``, on the caller's thread."""
    machine, out = Machine(threads=1), np.empty((len(left), right.shape[1]), np.float32)
    factors = _packed(machine, left), _packed(machine, right)
    machine.team.complete(machine.kernels.Multiply(*factors, out))
    return out


def gram(matrix: Floats) -> Floats:
    """``matrix.T @ matrix``, in half the time of ``product``."""
    machine, out = Machine(threads=1), np.empty(matrix.shape[1:] * 2, np.float32)
    machine.team.complete(machine.kernels.Gram(_packed(machine, matrix), out))
    return np.where(np.tri(len(out), dtype=bool), out.T, out)


def inverse_cholesky(covariance: Floats) -> Floats:
    """The upper triangular ``W`` with ``W.T @ covariance @ W = I``, by halves."""
    if len(covariance) <= _LARGEST_FOR_LAPACK:
        return np.linalg.inv(np.linalg.cholesky(covariance)).T
    half = -(-len(covariance) // _LARGEST_FOR_LAPACK) // 2 * _LARGEST_FOR_LAPACK  # fewest blocks
    first = inverse_cholesky(covariance[:half, :half])
    explained = product(first.T, covariance[:half, half:])
    second = inverse_cholesky(covariance[half:, half:] - gram(explained))
    whole = np.zeros(covariance.shape, np.float32)
    whole[:half, :half], whole[half:, half:] = first, second
    np.negative(product(first, product(explained, second)), out=whole[:half, half:])
    return whole


def _packed(machine: Machine, matrix: Floats) -> Floats:
    rows, columns = matrix.shape
    panels = zero_panels(rows, columns, machine.kernels.PANEL_WIDTH)
    machine.team.complete(machine.kernels.Pack(np.ascontiguousarray(matrix, np.float32), panels))
    return panels
