"""The gradients of sparsemax and entmax, from their results. `_entmax.derivatives` has the algebra.

A cotangent is never read where the probability is zero: `log(p)` downstream makes it NaN there.
"""

import math

import numpy as np

from pymc_simplex._kernels.elementary import exp, log, polynomial
from pymc_simplex._kernels.jit import inline, kernel, subroutine
from pymc_simplex._kernels.lanes import WIDTH, Lanes, load, minimum, store, where
from pymc_simplex._kernels.rows import as_rows, shaped_like
from pymc_simplex._kernels.tiles import gather_above

#: The series of `(exp(y) - 1 - y) / y ** 2`, highest power first, and how far to trust it.
REMAINDER_SERIES = tuple(1 / math.factorial(power) for power in range(12, 1, -1))
SERIES_RADIUS = 0.25
#: Slopes are capped this far below overflow, in logarithms, so that they can be summed.
LOG_HEADROOM = 30.0
_LARGEST_LOG_SLOPE = math.log(np.finfo(np.float64).max) - LOG_HEADROOM
_ENTRIES_AT_ONCE = 2048


@kernel
def sparsemax_pullback(p: np.ndarray, cotangent: np.ndarray) -> np.ndarray:
    """Centre the cotangent on the support of each row."""
    if cotangent.shape != p.shape:
        raise ValueError("the cotangent must have the shape of x")
    return shaped_like(_centre(as_rows(p), as_rows(cotangent)), p)


@subroutine
def _centre(p: np.ndarray, cotangent: np.ndarray) -> np.ndarray:
    gradient = np.empty(p.shape)
    for i in range(p.shape[0]):
        total, count = 0.0, 0
        for k in range(p.shape[1]):
            g, on = cotangent[i, k], p[i, k] > 0
            total += g if on else 0.0
            count += on
        mean = total / count
        for k in range(p.shape[1]):
            # Off the support, p is what the gradient should be: zero, or NaN in a row of NaN.
            centred, probability = cotangent[i, k] - mean, p[i, k]
            gradient[i, k] = centred if probability > 0 else probability
    return gradient


@kernel
def entmax_pullback(
    p: np.ndarray, alpha: np.ndarray, cotangent: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the gradients in `x` and in `alpha`."""
    if cotangent.shape != p.shape or alpha.shape[:-1] != p.shape[:-1] or alpha.shape[-1] != 1:
        raise ValueError("the cotangent must have the shape of x, and alpha one value for each row")
    in_x, in_alpha = _pull_back(as_rows(p), as_rows(alpha), as_rows(cotangent))
    return shaped_like(in_x, p), shaped_like(in_alpha, alpha)


@subroutine
def _pull_back(
    p: np.ndarray, alphas: np.ndarray, cotangent: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    n_rows, length = p.shape
    in_x, in_alpha = np.empty(p.shape), np.empty(alphas.shape)
    # The supports of several rows are packed end to end, so that short ones fill the lanes too.
    height = max(1, min(n_rows, _ENTRIES_AT_ONCE // max(length, 1)))
    slopes, drifts = np.empty(height * length + WIDTH), np.empty(height * length + WIDTH)
    positions, ends = np.empty(height * length, np.intp), np.zeros(height + 1, np.intp)

    for first in range(0, n_rows, height):
        here = min(height, n_rows - first)
        for i in range(here):
            start = ends[i]
            count = gather_above(p[first + i], 0.0, 0.0, slopes[start:], positions[start:])
            ends[i + 1] = start + count
            drifts[start : start + count].fill(alphas[first + i, 0] - 1.0)
        # Until here, the two arrays held each entry's probability and its alpha - 1.
        for start in range(0, ends[here], WIDTH):
            slope, drift = _sensitivities(load(slopes, start), load(drifts, start))
            store(slopes, start, slope)
            store(drifts, start, drift)
        for i in range(here):
            row, support = first + i, slice(ends[i], ends[i + 1])
            in_alpha[row, 0] = _pull_back_row(
                slopes[support], drifts[support], positions[support], cotangent[row], in_x[row]
            )
    return in_x, in_alpha


@inline
def _sensitivities(p: Lanes, bend: Lanes) -> tuple[Lanes, Lanes]:
    """Return the derivatives of `p` in its score and in alpha, with the threshold held still."""
    log_p = log(p)
    y = -bend * log_p
    slope = exp(minimum(log_p + y, _LARGEST_LOG_SLOPE))
    near = -p * log_p * log_p * polynomial(REMAINDER_SERIES, y)
    far = (p * (1.0 + y) - where(bend < 0.5, slope, 0.0)) / (bend * bend)
    return slope, where((bend < 0.5) & (y < SERIES_RADIUS), near, far)


@inline
def _pull_back_row(
    slopes: np.ndarray,
    drifts: np.ndarray,
    positions: np.ndarray,
    cotangent: np.ndarray,
    in_x: np.ndarray,
) -> float:
    """Fill one row of the gradient in `x`, and return the gradient in its alpha."""
    if len(slopes) == 0:
        in_x.fill(np.nan)
        return np.nan if len(in_x) else 0.0
    steepest, anchor = 0.0, 0.0
    for i in range(len(slopes)):
        g = cotangent[np.uintp(positions[i])]
        anchor = g if slopes[i] > steepest else anchor
        steepest = max(slopes[i], steepest)
    weighted, weight = 0.0, 0.0
    for i in range(len(slopes)):
        weighted += slopes[i] * (cotangent[np.uintp(positions[i])] - anchor)
        weight += slopes[i]
    mean, in_alpha = weighted / weight, 0.0
    in_x.fill(0.0)
    for i in range(len(slopes)):
        centred = cotangent[np.uintp(positions[i])] - anchor - mean
        in_x[np.uintp(positions[i])] = slopes[i] * centred
        in_alpha += drifts[i] * centred
    return in_alpha
