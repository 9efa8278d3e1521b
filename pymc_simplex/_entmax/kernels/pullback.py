"""The gradients of sparsemax and entmax, from their results. `_entmax.derivatives` has the algebra.

A cotangent is never read where the probability is zero: `log(p)` downstream makes it NaN there.
"""

import math

import numpy as np

from pymc_simplex._compile.elementary import exp, log, polynomial
from pymc_simplex._compile.jit import inline, kernel, subroutine
from pymc_simplex._compile.lanes import (
    WIDTH,
    Lanes,
    load,
    minimum,
    repeat,
    store,
    total,
    where,
)
from pymc_simplex._compile.rows import as_rows, shaped_like
from pymc_simplex._entmax.kernels.layout import (
    gather_above,
    gather_short,
    new_buffers,
    row_total,
    row_values,
    scatter_long,
    scatter_short,
)

#: The series of `(exp(y) - 1 - y) / y ** 2`, highest power first, and how far to trust it.
REMAINDER_SERIES = tuple(1 / math.factorial(power) for power in range(12, 1, -1))
SERIES_RADIUS = 0.25
#: Slopes are capped this far below overflow, in logarithms, so that they can be summed.
LOG_HEADROOM = 30.0
_LARGEST_LOG_SLOPE = math.log(np.finfo(np.float64).max) - LOG_HEADROOM
_CACHED_ENTRIES = 1024
# The buffers. The first holds the probabilities until their slopes replace them.
_SLOPES, _ALPHA_SLOPES, _COTANGENTS = range(3)


@kernel
def sparsemax_pullback(p: np.ndarray, cotangent: np.ndarray) -> np.ndarray:
    """Centre the cotangent on the support of each row."""
    if cotangent.shape != p.shape:
        raise ValueError("the cotangent must have the shape of x")
    return shaped_like(_centre(as_rows(p), as_rows(cotangent)), p)


@subroutine
def _centre(p: np.ndarray, cotangent: np.ndarray) -> np.ndarray:
    """Work in flat loops, which become vector code. In short rows, choices would be branches."""
    gradient = np.empty(p.shape)
    n_rows, length = p.shape
    flat_p, flat_cotangent, flat = p.reshape(-1), cotangent.reshape(-1), gradient.reshape(-1)
    step = 1 + _CACHED_ENTRIES // max(length, 1)
    for first in range(0, n_rows, step):
        last = min(first + step, n_rows)
        entries = range(np.uintp(first * length), np.uintp(last * length))
        for j in entries:
            given = flat_cotangent[j]
            flat[j] = given if flat_p[j] > 0 else 0.0
        for i in range(np.uintp(first), np.uintp(last)):
            mean = _mean_on_support(p, gradient, i)
            for k in range(length):
                gradient[i, k] -= mean
        for j in entries:
            # Off the support, p is what the gradient should be: zero, or NaN in a row of NaN.
            centred, probability = flat[j], flat_p[j]
            flat[j] = centred if probability > 0 else probability
    return gradient


@inline
def _mean_on_support(p: np.ndarray, values: np.ndarray, i: int) -> float:
    """Average a row of `values`, which are zero wherever `p` is."""
    amount, count, whole = 0.0, 0, p.shape[1] - p.shape[1] % WIDTH
    if whole:
        amounts, counts = repeat(0.0), repeat(0.0)
        for start in range(0, whole, WIDTH):
            amounts += load(values, (i, start))
            counts += where(load(p, (i, start)) > 0.0, 1.0, 0.0)
        amount, count = total(amounts), int(total(counts))
    for k in range(np.uintp(whole), np.uintp(p.shape[1])):
        amount += values[i, k]
        count += p[i, k] > 0
    return amount / count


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
    in_x, in_alpha = np.empty(p.shape), np.zeros(alphas.shape)
    if length == 0:
        return in_x, in_alpha
    side_by_side, buffers, positions = new_buffers(3, n_rows, length)
    probabilities, values = buffers[_SLOPES], buffers[_COTANGENTS]

    for first in range(0, n_rows, WIDTH if side_by_side else 1):
        degree = row_values(alphas, first, side_by_side, values) - 1.0
        if side_by_side:
            count = length * WIDTH
            gather_short(p, first, probabilities)
            gather_short(cotangent, first, values)
        else:
            count = gather_above(p[first], 0.0, 0.0, probabilities, positions)
            store(probabilities, count, repeat(0.0))
            for i in range(count):
                values[i] = cotangent[first, np.uintp(positions[i])]

        in_alphas = _pull_back_buffers(buffers, count, side_by_side, degree)

        if side_by_side:
            scatter_short(values, first, in_x)
            store(values, 0, in_alphas)
            scatter_short(values, first, in_alpha)
        elif count:
            scatter_long(values, positions, count, in_x[first])
            in_alpha[first, 0] = total(in_alphas)
        else:
            in_x[first].fill(np.nan)
            in_alpha[first, 0] = np.nan
    return in_x, in_alpha


@inline
def _pull_back_buffers(buffers: np.ndarray, count: int, side_by_side: bool, degree: Lanes) -> Lanes:
    """Turn the cotangents into the gradient in `x`. Return each lane's share of that in alpha."""
    weight = repeat(0.0)
    for start in range(0, count, WIDTH):
        p = load(buffers, (_SLOPES, start))
        slope, alpha_slope = _sensitivities(p, degree)
        slope = where(p > 0.0, slope, p)
        store(buffers, (_SLOPES, start), slope)
        store(buffers, (_ALPHA_SLOPES, start), where(p > 0.0, alpha_slope, p))
        store(
            buffers, (_COTANGENTS, start), where(p > 0.0, load(buffers, (_COTANGENTS, start)), 0.0)
        )
        weight += slope
    weight = row_total(weight, side_by_side)

    # One slope can be far larger than the rest, and the weighted mean of the cotangents is then
    # almost equal to that entry's. Subtracting it first keeps their difference accurate.
    anchor = repeat(0.0)
    for start in range(0, count, WIDTH):
        dominant = load(buffers, (_SLOPES, start)) > 0.5 * weight
        anchor += where(dominant, load(buffers, (_COTANGENTS, start)), 0.0)
    anchor = row_total(anchor, side_by_side)

    mean = repeat(0.0)
    for start in range(0, count, WIDTH):
        mean += load(buffers, (_SLOPES, start)) * (load(buffers, (_COTANGENTS, start)) - anchor)
    mean = row_total(mean, side_by_side) / weight

    in_alphas = repeat(0.0)
    for start in range(0, count, WIDTH):
        slope = load(buffers, (_SLOPES, start))
        centred = where(slope == 0.0, 0.0, load(buffers, (_COTANGENTS, start)) - anchor - mean)
        store(buffers, (_COTANGENTS, start), slope * centred)
        in_alphas += load(buffers, (_ALPHA_SLOPES, start)) * centred
    return in_alphas


@inline
def _sensitivities(p: Lanes, degree: Lanes) -> tuple[Lanes, Lanes]:
    """Return the derivatives of `p` in its score and in alpha, with the threshold held still."""
    log_p = log(p)
    y = -degree * log_p
    slope = exp(minimum(log_p + y, _LARGEST_LOG_SLOPE))
    near = -p * log_p * log_p * polynomial(REMAINDER_SERIES, y)
    far = (p * (1.0 + y) - where(degree < 0.5, slope, 0.0)) / (degree * degree)
    return slope, where((degree < 0.5) & (y < SERIES_RADIUS), near, far)
