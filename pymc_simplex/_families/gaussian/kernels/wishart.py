"""Draws from Wishart and normal laws, which are given and returned as triangular factors."""

import math

from numpy.random import Generator

from pymc_simplex._compile.jit import nonallocating
from pymc_simplex._compile.linalg import Array, cholesky, invert_lower
from pymc_simplex._families.gaussian.kernels.mixture_state import DIAGONAL, SPHERICAL


@nonallocating
def copy_lower(source: Array, target: Array) -> None:
    """Copy a lower triangle."""
    for i in range(len(source)):
        for j in range(i + 1):
            target[i, j] = source[i, j]


@nonallocating
def add_gram(lower: Array, out: Array) -> None:
    """Add `lower.T @ lower` to the lower triangle of `out`."""
    for k in range(len(lower)):
        for i in range(k + 1):
            for j in range(i + 1):
                out[i, j] += lower[k, i] * lower[k, j]


@nonallocating
def set_diagonal(matrix: Array, value: float) -> None:
    """Make `matrix` a multiple of the identity."""
    for i in range(len(matrix)):
        for j in range(len(matrix)):
            matrix[i, j] = value if i == j else 0.0


@nonallocating
def whiten_rate(structure: int, rate: Array) -> float:
    """Turn a rate into its inverse Cholesky factor, and return its log determinant.

    Only what the structure sees of the rate counts: its lower triangle, diagonal or trace.
    """
    if structure < DIAGONAL:
        log_determinant = 2 * cholesky(rate, rate)
        invert_lower(rate)
        return log_determinant
    trace, log_determinant = 0.0, 0.0
    for i in range(len(rate)):
        trace += rate[i, i]
    for i in range(len(rate)):
        entry = trace / len(rate) if structure == SPHERICAL else rate[i, i]
        for j in range(len(rate)):
            rate[i, j] = 0.0
        rate[i, i] = 1 / math.sqrt(entry)
        log_determinant += math.log(entry)
    return log_determinant


@nonallocating
def draw_wishart(
    rng: Generator, structure: int, shape: float, rate_whitener: Array, out: Array
) -> None:
    """Write a lower triangular `out` such that `out.T @ out` is a Wishart draw (Bartlett)."""
    size = len(out)
    diagonal = 0.0
    for i in range(size):
        pooled = size if structure == SPHERICAL else 1
        lost = (size - 1 - i) / 2 if structure < DIAGONAL else 0.0
        if i == 0 or structure != SPHERICAL:
            diagonal = math.sqrt(rng.standard_gamma(pooled * shape - lost) / pooled)
        for j in range(size):
            out[i, j] = diagonal * rate_whitener[i, j]
        for k in range(i if structure < DIAGONAL else 0):
            noise = rng.standard_normal() * math.sqrt(0.5)
            for j in range(k + 1):
                out[i, j] += noise * rate_whitener[k, j]


@nonallocating
def draw_normal(rng: Generator, centre: Array, whitener: Array, spread: float, out: Array) -> None:
    """Draw around `centre`, with `spread` times the deviations that `whitener` undoes."""
    for i in range(len(out)):
        rest = spread * rng.standard_normal()
        for j in range(i):
            rest -= whitener[i, j] * out[j]
        out[i] = rest / whitener[i, i]
    for i in range(len(out)):
        out[i] += centre[i]


@nonallocating
def log_mean_prior(mean: Array) -> float:
    """Return the standard normal log density."""
    square = 0.0
    for i in range(len(mean)):
        square += mean[i] * mean[i]
    return -(square + len(mean) * math.log(2 * math.pi)) / 2
