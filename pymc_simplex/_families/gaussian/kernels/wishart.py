"""Wishart and normal laws, whose matrices are given and returned as lower triangles.

`W(shape, rate)` has a density proportional to `|X|^(shape - (D + 1) / 2) exp(-trace(rate X))`. The
whitener of a covariance is the inverse of its Cholesky factor, so `precision = whitener' whitener`.
"""

import math

import numpy as np
from numpy.random import Generator

from pymc_simplex._compile.jit import kernel, nonallocating
from pymc_simplex._compile.linalg import Array, invert_lower


@nonallocating
def copy_lower(source: Array, target: Array) -> None:
    """Copy a lower triangle."""
    for i in range(len(source)):
        for j in range(i + 1):
            target[i, j] = source[i, j]


@nonallocating
def set_diagonal(matrix: Array, value: float) -> None:
    """Make `matrix` a multiple of the identity."""
    for i in range(len(matrix)):
        for j in range(len(matrix)):
            matrix[i, j] = value if i == j else 0.0


@nonallocating
def add_gram(lower: Array, factor: float, out: Array) -> None:
    """Add `factor * lower' lower` to the lower triangle of `out`."""
    for k in range(len(lower)):
        for i in range(k + 1):
            entry = factor * lower[k, i]
            for j in range(i + 1):
                out[i, j] += entry * lower[k, j]


@nonallocating
def _mirror(matrix: Array) -> None:
    for i in range(len(matrix)):
        for j in range(i):
            matrix[j, i] = matrix[i, j]


@nonallocating
def fill_precision(whitener: Array, precision: Array) -> None:
    """Write both triangles of `whitener' whitener`."""
    set_diagonal(precision, 0.0)
    add_gram(whitener, 1.0, precision)
    _mirror(precision)


@nonallocating
def fill_covariance(whitener: Array, factor: Array, covariance: Array) -> None:
    """Write both triangles of the covariance. `factor` is working memory."""
    copy_lower(whitener, factor)
    invert_lower(factor)
    _mirror(factor)
    set_diagonal(covariance, 0.0)
    for k in range(len(factor)):
        for i in range(k, len(factor)):
            entry = factor[k, i]
            for j in range(np.uintp(k), np.uintp(i + 1)):
                covariance[i, j] += entry * factor[k, j]
    _mirror(covariance)


@kernel
def covariances_of(whiteners: Array) -> Array:
    """Turn a stack of whiteners into covariances."""
    covariances, factor = np.empty(whiteners.shape), np.empty(whiteners.shape[1:])
    for k in range(len(whiteners)):
        fill_covariance(whiteners[k], factor, covariances[k])
    return covariances


@nonallocating
def log_normaliser(shape: float, log_determinant: float, size: int) -> float:
    """Return the log integral of a Wishart's density, given `log |rate|`, less a constant."""
    log_gamma = 0.0
    for i in range(size):
        log_gamma += math.lgamma(shape - i / 2)
    return log_gamma - shape * log_determinant


@nonallocating
def draw_wishart(rng: Generator, shape: float, rate_whitener: Array, out: Array) -> None:
    """Write a lower triangular `out` such that `out' out` is a Wishart draw (Bartlett)."""
    size = len(out)
    for i in range(size):
        diagonal = math.sqrt(rng.standard_gamma(shape - (size - 1 - i) / 2))
        for j in range(size):
            out[i, j] = diagonal * rate_whitener[i, j]
        for k in range(i):
            noise = rng.standard_normal() * math.sqrt(0.5)
            for j in range(k + 1):
                out[i, j] += noise * rate_whitener[k, j]


@nonallocating
def solve_lower(lower: Array, vector: Array) -> None:
    """Replace `vector` with the solution x of `lower x = vector`."""
    for i in range(len(vector)):
        rest = vector[i]
        for j in range(i):
            rest -= lower[i, j] * vector[j]
        vector[i] = rest / lower[i, i]


@nonallocating
def solve_transposed(lower: Array, vector: Array) -> None:
    """Replace `vector` with the solution x of `lower' x = vector`."""
    for i in range(len(vector) - 1, -1, -1):
        vector[i] /= lower[i, i]
        for j in range(i):
            vector[j] -= lower[i, j] * vector[i]
