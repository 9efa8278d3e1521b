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
    for i in range(len(matrix)):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= lower[i, k] * lower[j, k]
            lower[i, j] = math.sqrt(rest) if i == j else rest / lower[j, j]
        for j in range(i + 1, len(matrix)):
            lower[i, j] = 0.0
    return log_diagonal(lower[: len(matrix)])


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
