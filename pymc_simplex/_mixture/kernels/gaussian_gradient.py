"""The gradient of a sum of Gaussian log densities, from moments taken a block at a time.

Let d be a row's deviation from a component's mean, r its share of that component, and P the
precision. The gradients are

    -P r d                        in the row,
    P sum(r d)                    in the mean,
    (P scatter P - mass P) / 2    in the covariance, with scatter = sum(r d d^T) and mass = sum(r).

The blocks named `weighted` hold r d. If the deviations are whitened, the transposed whitener takes
the place of P beside them, and `multiplier` is whichever of the two matrices applies.
"""

import numpy as np

from pymc_simplex._compile.jit import nonallocating
from pymc_simplex._compile.lanes import WIDTH, load, repeat, store, total
from pymc_simplex._compile.linalg import Array


@nonallocating
def add_deviations(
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
def weigh_deviations(
    shares: Array, line: int, points: Array, mean: Array, count: int, weighted: Array
) -> None:
    """Fill `weighted` with r d for one component."""
    for i in range(len(mean)):
        for at in range(0, count, WIDTH):
            store(weighted, (i, at), load(shares, (line, at)) * (load(points, (i, at)) - mean[i]))


@nonallocating
def sum_weighted_deviations(
    shares: Array, scales: Array, points: Array, means: Array, count: int, weighted: Array
) -> None:
    """Fill `weighted` with the sum of r d over the components. A row's r add up to its scale."""
    for i in range(means.shape[1]):
        for at in range(0, count, WIDTH):
            running = load(scales, (0, at)) * load(points, (i, at))
            for line in range(len(means)):
                running -= load(shares, (line, at)) * means[line, i]
            store(weighted, (i, at), running)


@nonallocating
def add_row_gradients(
    multiplier: Array, weighted: Array, start: int, count: int, d_x: Array
) -> None:
    """Add to the gradients of a block's rows."""
    for row in range(count):
        for i in range(len(multiplier)):
            for j in range(len(multiplier)):
                d_x[np.uintp(start + row), i] -= multiplier[i, j] * weighted[j, row]


@nonallocating
def fill_multiplier(whitener: Array, is_white: bool, precision: Array, multiplier: Array) -> None:
    """Fill `precision` and `multiplier`."""
    for i in range(len(whitener)):
        for j in range(len(whitener)):
            entry = 0.0
            for k in range(max(i, j), len(whitener)):
                entry += whitener[k, i] * whitener[k, j]
            precision[i, j] = entry
            multiplier[i, j] = whitener[j, i] if is_white else entry


@nonallocating
def fill_cov_gradient(
    multiplier: Array, precision: Array, mass: float, scatter: Array, spare: Array
) -> None:
    """Replace the lower triangle of a scatter matrix with the whole gradient in the covariance."""
    size = len(scatter)
    for i in range(size):
        for j in range(size):
            entry = 0.0
            for k in range(size):
                entry += multiplier[i, k] * scatter[max(k, j), min(k, j)]
            spare[i, j] = entry
    for i in range(size):
        for j in range(size):
            entry = -mass * precision[i, j]
            for k in range(size):
                entry += spare[i, k] * multiplier[j, k]
            scatter[i, j] = entry / 2
