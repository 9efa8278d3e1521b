"""The gradient of a sum of Gaussian log densities, from moments taken a block at a time.

A row's *pull* is its deviation from a mean, times its share of that component. With P the
precision, the gradients are `-P pull` in the row, `P sum(pull)` in the mean, and
`(P scatter P - mass P) / 2` in the covariance, where `scatter = sum(pull deviation^T)`. If the
deviations are whitened, the transposed whitener takes the place of P beside them; `slope` is
whichever applies.
"""

import numpy as np

from pymc_simplex._compile.jit import nonallocating
from pymc_simplex._compile.lanes import WIDTH, load, repeat, store, total
from pymc_simplex._compile.linalg import Array


@nonallocating
def add_moments(
    weights: Array, line: int, points: Array, centre: Array, count: int, sums: Array
) -> None:
    """Add `sum(weights[line] * (point - centre))` to `sums`, for the features that `centre` has.

    The weights must be zero past `count`.
    """
    for i in range(len(centre)):
        running = repeat(0.0)
        for at in range(0, count, WIDTH):
            running += load(weights, (line, at)) * (load(points, (i, at)) - centre[i])
        sums[i] += total(running)


@nonallocating
def pulls_to_one(
    shares: Array, line: int, points: Array, mean: Array, count: int, pulls: Array
) -> None:
    """Fill `pulls` for one component."""
    for i in range(len(mean)):
        for at in range(0, count, WIDTH):
            store(pulls, (i, at), load(shares, (line, at)) * (load(points, (i, at)) - mean[i]))


@nonallocating
def pulls_to_all(
    shares: Array, scales: Array, points: Array, means: Array, count: int, pulls: Array
) -> None:
    """Fill `pulls` with their sum over the components. Each row's shares add up to its scale."""
    for i in range(means.shape[1]):
        for at in range(0, count, WIDTH):
            pull = load(scales, (0, at)) * load(points, (i, at))
            for line in range(len(means)):
                pull -= load(shares, (line, at)) * means[line, i]
            store(pulls, (i, at), pull)


@nonallocating
def add_row_gradients(slope: Array, pulls: Array, start: int, count: int, d_x: Array) -> None:
    """Add to the gradients of a block's rows."""
    for row in range(count):
        for i in range(len(slope)):
            for j in range(len(slope)):
                d_x[np.uintp(start + row), i] -= slope[i, j] * pulls[j, row]


@nonallocating
def fill_slope(whitener: Array, is_white: bool, precision: Array, slope: Array) -> None:
    """Fill `precision` and `slope`."""
    for i in range(len(whitener)):
        for j in range(len(whitener)):
            entry = 0.0
            for k in range(max(i, j), len(whitener)):
                entry += whitener[k, i] * whitener[k, j]
            precision[i, j] = entry
            slope[i, j] = whitener[j, i] if is_white else entry


@nonallocating
def fill_cov_gradient(
    slope: Array, precision: Array, mass: float, scatter: Array, spare: Array
) -> None:
    """Replace the lower triangle of a scatter matrix with the whole gradient in the covariance."""
    size = len(scatter)
    for i in range(size):
        for j in range(size):
            entry = 0.0
            for k in range(size):
                entry += slope[i, k] * scatter[max(k, j), min(k, j)]
            spare[i, j] = entry
    for i in range(size):
        for j in range(size):
            entry = -mass * precision[i, j]
            for k in range(size):
                entry += spare[i, k] * slope[j, k]
            scatter[i, j] = entry / 2
