"""`ProbitCovariance`'s matrix from its coordinates, and its determinant, with their gradients.

As graphs these are some sixty small nodes, which take as long to compile as a probit to sample.
Their definitions, in `covariance_ops.py`, give the formulas.
"""

import math

import numpy as np

from pymc_simplex._compile.jit import inline, kernel
from pymc_simplex._compile.linalg import cholesky, invert_lower

#: How far a covariance's row sums and mean variance may be from one.
SLACK = 1e-4


@inline
def coordinate_unit(options: int) -> float:
    """Return the unit in which the default prior gives each coordinate a spread of about one.

    Samplers start at random points of that size, which in larger units are nearly singular.
    """
    return 1 / math.sqrt(2 * options)


@inline
def _fill_factor(
    point: np.ndarray, basis: np.ndarray, left: np.ndarray, factor: np.ndarray
) -> float:
    """Write the Cholesky factor, and the length that is left in each row from each column on."""
    rank, whole, at = len(factor), 0.0, len(factor) - 1
    for i in range(rank):
        logit = 0.0
        for k in range(rank - 1):
            logit += basis[i, k] * point[k]
        left[i, 0] = math.exp(logit / 2)
        whole += left[i, 0] ** 2
    log_jacobian = 0.5 * math.log(rank) - (rank + 1) * rank / 2 * math.log(whole)
    for i in range(rank):
        left[i, 0] *= math.sqrt(rank / whole)
        for j in range(i):
            factor[i, j], left[i, j + 1] = (
                left[i, j] * math.tanh(point[at]),
                left[i, j] / math.cosh(point[at]),
            )
            log_jacobian -= (rank - j) * math.log(math.cosh(point[at]))
            at += 1
        factor[i, i] = left[i, i]
    return log_jacobian


@kernel
def from_coordinates(
    points: np.ndarray, basis: np.ndarray, of_covariance: np.ndarray, of_jacobian: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each point's covariance and log Jacobian, and its gradient for their cotangents.

    `basis` is Helmert's, whose leading block is the basis for one option fewer. Cotangents with no
    rows skip the gradient.
    """
    rows, (options, rank) = len(points), basis.shape
    if points.shape[1] != rank * (rank + 1) // 2 - 1 or options != rank + 1:
        raise ValueError("the coordinates are for another number of options")
    if len(of_jacobian) not in (0, rows) or of_covariance.shape != (
        len(of_jacobian),
        options,
        options,
    ):
        raise ValueError("the cotangents must have the shapes of the results")
    covariance, log_jacobian = np.empty((rows, options, options)), np.empty(rows)
    gradient = np.zeros(points.shape)
    loadings, of_loadings = np.empty((options, rank)), np.empty((options, rank))
    left, factor = np.empty((rank, rank)), np.empty((rank, rank))
    point, unit = np.empty(points.shape[1]), coordinate_unit(options)
    for row in range(rows):
        for at in range(len(point)):
            point[at] = unit * points[row, at]
        log_jacobian[row] = _fill_factor(point, basis, left, factor) + len(point) * math.log(unit)
        for a in range(options):
            for j in range(rank):
                loadings[a, j] = 0.0
                for i in range(j, rank):
                    loadings[a, j] += basis[a, i] * factor[i, j]
            for b in range(a + 1):
                entry = 1 / options
                for j in range(rank):
                    entry += loadings[a, j] * loadings[b, j]
                covariance[row, a, b] = covariance[row, b, a] = entry
        if len(of_jacobian) == 0:
            continue
        for a in range(options):
            for j in range(rank):
                of_loading = 0.0
                for b in range(options):
                    both = of_covariance[row, a, b] + of_covariance[row, b, a]
                    of_loading += both * loadings[b, j]
                of_loadings[a, j] = of_loading
        for i in range(rank):
            # The derivative in the log of a number that scales the rest of row i.
            of_rest = 0.0
            for j in range(i, -1, -1):
                of_entry = 0.0
                for a in range(options):
                    of_entry += basis[a, i] * of_loadings[a, j]
                if j < i:
                    at = rank - 1 + i * (i - 1) // 2 + j
                    shrunk = (of_rest + (rank - j) * of_jacobian[row]) * math.tanh(point[at])
                    gradient[row, at] = (
                        of_entry * left[i, j + 1] / math.cosh(point[at]) - shrunk
                    ) * unit
                of_rest += of_entry * factor[i, j]
            for k in range(rank - 1):
                change = basis[i, k]
                for other in range(rank):
                    change -= basis[other, k] * left[other, 0] ** 2 / rank
                gradient[row, k] += 0.5 * unit * (of_rest + options * of_jacobian[row]) * change
    return covariance, log_jacobian, gradient


@kernel
def log_determinant(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each matrix's log determinant and inverse, or `-inf` and zeros off the support."""
    rows, options, columns = covariance.shape
    if options != columns:
        raise ValueError("the covariance must be square")
    results, inverse = np.full(rows, -np.inf), np.zeros(covariance.shape)
    lower = np.empty((options, options))
    for row in range(rows):
        trace = misfit = 0.0
        for a in range(options):
            line = 0.0
            for b in range(options):
                line += covariance[row, a, b]
            trace, misfit = trace + covariance[row, a, a], misfit + abs(line - 1)
        result = 2 * cholesky(covariance[row], lower)
        if not (misfit + abs(trace - options) < SLACK * options and result > -np.inf):
            continue
        results[row] = result
        invert_lower(lower)
        for k in range(options):
            for a in range(k + 1):
                for b in range(k + 1):
                    inverse[row, a, b] += lower[k, a] * lower[k, b]
    return results, inverse
