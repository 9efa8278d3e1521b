"""Gaussian log densities of a block of rows."""

import math

from pymc_simplex._compile.jit import inline, nonallocating
from pymc_simplex._compile.lanes import WIDTH, Lanes, load, repeat, store
from pymc_simplex._compile.linalg import Array, cholesky, invert_lower


@nonallocating
def whiten(cov: Array, whitener: Array) -> float:
    """Write the inverse Cholesky factor of `cov`, and return the log density at the mean.

    That factor is called the whitener, since it turns deviations into standard normal variables.
    The result is finite only if the symmetric part of `cov` is positive definite.
    """
    for i in range(len(cov)):
        for j in range(i + 1):
            whitener[i, j] = (cov[i, j] + cov[j, i]) / 2
    log_determinant = cholesky(whitener, whitener)
    invert_lower(whitener)
    return -log_determinant - len(cov) * math.log(2 * math.pi) / 2


@inline
def _white(points: Array, at: int, mean: Array, whitener: Array, i: int) -> Lanes:
    white = repeat(0.0)
    for j in range(i + 1):
        # Subtracting first keeps the digits of data far from the origin.
        white += whitener[i, j] * (load(points, (j, at)) - mean[j])
    return white


@nonallocating
def log_densities(
    points: Array, count: int, mean: Array, whitener: Array, log_peak: float, out: Array, line: int
) -> None:
    """Fill `out[line]` with `log_peak - |whitener (point - mean)|^2 / 2`."""
    for at in range(0, count, WIDTH):
        square = repeat(0.0)
        for i in range(len(mean)):
            white = _white(points, at, mean, whitener, i)
            square += white * white
        store(out, (line, at), log_peak - 0.5 * square)


@nonallocating
def unit_log_densities(
    points: Array, count: int, mean: Array, log_peak: float, out: Array, line: int
) -> None:
    """Do as `log_densities` for points and a mean that are already whitened."""
    for at in range(0, count, WIDTH):
        square = repeat(0.0)
        for i in range(len(mean)):
            deviation = load(points, (i, at)) - mean[i]
            square += deviation * deviation
        store(out, (line, at), log_peak - 0.5 * square)


@nonallocating
def whiten_points(points: Array, count: int, origin: Array, whitener: Array) -> None:
    """Replace each point with `whitener (point - origin)`."""
    for at in range(0, count, WIDTH):
        for i in range(len(origin) - 1, -1, -1):
            store(points, (i, at), _white(points, at, origin, whitener, i))
