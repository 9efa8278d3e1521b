"""Factorisations of small matrices, for which a call to LAPACK costs more than the work."""

import math

import numpy as np
from numpy.typing import NDArray

from pymc_simplex._compile.jit import nonallocating

type Array = NDArray[np.float64]


@nonallocating
def cholesky(matrix: Array, lower: Array) -> float:
    """Write the Cholesky factor of a symmetric matrix to `lower`, and return its log determinant.

    The result is finite only if the matrix is positive definite. `lower` may be `matrix` itself.
    """
    log_determinant = 0.0
    for i in range(len(matrix)):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= lower[i, k] * lower[j, k]
            lower[i, j] = math.sqrt(rest) if i == j else rest / lower[j, j]
        for j in range(i + 1, len(matrix)):
            lower[i, j] = 0.0
        log_determinant += math.log(lower[i, i])
    return log_determinant


@nonallocating
def invert_lower(lower: Array) -> None:
    """Replace a lower triangular matrix with its inverse."""
    for i in range(len(lower)):
        reciprocal = 1 / lower[i, i]
        for j in range(i):
            dot = 0.0
            for k in range(j, i):
                dot += lower[i, k] * lower[k, j]
            lower[i, j] = -dot * reciprocal
        lower[i, i] = reciprocal
