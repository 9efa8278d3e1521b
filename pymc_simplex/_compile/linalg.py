"""Factorisations of small matrices, for which a call to LAPACK costs more than the work."""

import math

import numpy as np
from numpy.typing import NDArray

from pymc_simplex._compile.jit import nonallocating

type Array = NDArray[np.float64]
type Indices = NDArray[np.int64]


@nonallocating
def log_diagonal(lower: Array) -> float:
    """Return a triangular matrix's log determinant. Multiplying first spares most logarithms."""
    log_product, product = 0.0, 1.0
    for i in range(len(lower)):
        product *= lower[i, i]
        if not 1e-100 < product < 1e100:
            log_product, product = log_product + math.log(product), 1.0
    return log_product + math.log(product)


@nonallocating
def cholesky(matrix: Array, lower: Array) -> float:
    """Write the Cholesky factor of a symmetric matrix to `lower`, and return its log determinant.

    The result is finite only if the matrix is positive definite. `lower` may be `matrix` itself.
    """
    size = len(matrix)
    for i in range(size):
        for j in range(i + 1):
            lower[i, j] = matrix[i, j]
    # Each finished column is mirrored into a row, so that the inner loop is vector code.
    for j in range(size):
        root = lower[j, j] = math.sqrt(lower[j, j])
        for i in range(j + 1, size):
            entry = lower[i, j] = lower[j, i] = lower[i, j] / root
            for k in range(np.uintp(j + 1), np.uintp(i + 1)):
                lower[i, k] -= entry * lower[j, k]
        for i in range(j + 1, size):
            lower[j, i] = 0.0
    return log_diagonal(lower[:size])


@nonallocating
def invert_lower(lower: Array) -> None:
    """Replace a lower triangular matrix with its inverse."""
    for i in range(len(lower)):
        reciprocal = 1 / lower[i, i]
        for k in range(i):
            factor, lower[i, k] = -lower[i, k] * reciprocal, 0.0
            for j in range(k + 1):
                lower[i, j] += factor * lower[k, j]
        lower[i, i] = reciprocal


@nonallocating
def fill(vector: Array, value: float) -> None:
    """Set every entry. Loops like this compile many times faster than array expressions."""
    for i in range(len(vector)):
        vector[i] = value


@nonallocating
def copy(source: Array, target: Array) -> None:
    """Copy a vector."""
    for i in range(len(source)):
        target[i] = source[i]


@nonallocating
def add(source: Array, target: Array) -> None:
    """Add one vector to another."""
    for i in range(len(source)):
        target[i] += source[i]
