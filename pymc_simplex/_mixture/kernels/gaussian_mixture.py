"""The log-likelihood of a Gaussian mixture and its gradient, in one pass over the data."""

import math

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from pymc_simplex._compile.blocks import BLOCK, new_block, read_column
from pymc_simplex._compile.elementary import log
from pymc_simplex._compile.jit import inline, kernel, nonallocating, subroutine
from pymc_simplex._compile.lanes import (
    WIDTH,
    Lanes,
    load,
    maximum,
    polynomial,
    repeat,
    shift_bits,
    store,
    total,
    where,
)
from pymc_simplex._compile.linalg import Array
from pymc_simplex._mixture.kernels.gaps import check_no_gaps
from pymc_simplex._mixture.kernels.gaussian import (
    log_densities,
    unit_log_densities,
    whiten,
    whiten_points,
)
from pymc_simplex._mixture.kernels.gaussian_gradient import (
    add_deviations,
    add_row_gradients,
    fill_cov_gradient,
    fill_multiplier,
    sum_weighted_deviations,
    weigh_deviations,
)
from pymc_simplex._mixture.kernels.mixing_weights import (
    add_log_weights,
    fill_weight_gradients,
    on_simplex,
    switched_on,
)

# The results, by position. Bit `i` of `wanted` asks for result `i`; others may be left unfilled.
ROWS, TOTAL, D_X, D_W, D_MEAN, D_COV = range(6)
# With a shared covariance, the rows are whitened once, relative to the first mean. That would lose
# digits if another mean lay more than this many standard deviations away, so it is not done then.
_MOST_WHITENED_DISTANCE = 1e3
_LOWEST = np.finfo(np.float64).min
# The lines of the block `by_row`. The scale is zero past the last row.
_SCALE, _LOG_DENSITY, _SUM, _SCALE_OVER_SUM = range(4)
# Adding this rounds a number, and leaves in its low bits the exponent of that power of two.
_ROUNDER = 2.0**52 + 1023
# 2^r between -1/2 and 1/2, to 1e-15, and exactly one at zero.
_SLOPE = Chebyshev.interpolate(lambda r: np.expm1(r * math.log(2)) / r, 9, (-0.5, 0.5))
_POWER_SERIES = (*_SLOPE.convert(kind=Polynomial).coef[::-1], 1.0)

type Results = tuple[Array, Array, Array, Array, Array, Array]


@subroutine
def new_results(x: Array, w: Array, mean: Array, cov: Array, scale: Array, wanted: int) -> Results:
    """Check that the shapes agree, and allocate results that are all zero."""
    (n_rows, n_features), n_components = x.shape, w.shape[1]
    if len(mean) != n_components or (len(cov) != 1 and len(cov) != n_components):
        raise ValueError("the mixture needs one weight for each component")
    if mean.shape[1] != n_features or cov.shape[1] != n_features or cov.shape[2] != n_features:
        raise ValueError("the data and the components have different numbers of features")
    if (len(w) != 1 and len(w) != n_rows) or (len(scale) != 1 and len(scale) != n_rows):
        raise ValueError("the data and the weights have different numbers of rows")
    return (
        np.zeros(n_rows * (wanted >> ROWS & 1)),
        np.zeros(()),
        np.zeros((n_rows * (wanted >> D_X & 1), n_features)),
        np.zeros(w.shape),
        np.zeros(mean.shape),
        np.zeros(cov.shape),
    )


@nonallocating
def _fill_centres(mean: Array, on: np.ndarray, whiteners: Array, centres: Array) -> bool:
    """Fill `centres` with the means that are on, and tell whether they are whitened.

    With one covariance for all, the means and the rows can be whitened once, about the first mean.
    """
    if len(whiteners) == 1:
        are_close = True
        for line in range(len(on)):
            for i in range(mean.shape[1]):
                white = 0.0
                for j in range(i + 1):
                    white += whiteners[0, i, j] * (mean[on[line], j] - mean[on[0], j])
                centres[line, i] = white
                are_close &= abs(white) < _MOST_WHITENED_DISTANCE
        if are_close:
            return True
    for line in range(len(on)):
        for i in range(mean.shape[1]):
            centres[line, i] = mean[on[line], i]
    return False


@inline
def _exp_of_negative(x: Lanes) -> Lanes:
    """Do as `exp`, without its steps for overflow and for digits that a rounded x lacks anyway."""
    twos = maximum(-1023.0, x * (1 / math.log(2)))
    rounded = twos + _ROUNDER
    return polynomial(_POWER_SERIES, twos - (rounded - _ROUNDER)) * shift_bits(rounded, 52)


@nonallocating
def _exponentiate(terms: Array, lines: int, count: int, by_row: Array) -> None:
    """Turn log terms into terms over each row's largest, and note that peak and their sum.

    The sum is zero if the row is impossible, and NaN if it has a NaN term.
    """
    for at in range(0, count, WIDTH):
        peak = repeat(_LOWEST)
        for line in range(lines):
            peak = maximum(load(terms, (line, at)), peak)
        store(by_row, (_LOG_DENSITY, at), peak)
        store(by_row, (_SUM, at), repeat(0.0))
    for line in range(lines):
        for at in range(0, count, WIDTH):
            term = _exp_of_negative(load(terms, (line, at)) - load(by_row, (_LOG_DENSITY, at)))
            store(terms, (line, at), term)
            store(by_row, (_SUM, at), load(by_row, (_SUM, at)) + term)


@nonallocating
def _scaled_total(by_row: Array, scale: Array, start: int, count: int, wants_rows: bool) -> float:
    """Fill the rest of `by_row`, and return the block's scaled log-likelihood.

    If only that total is wanted, one logarithm serves the product of many rows' sums.
    """
    for at in range(0, count, WIDTH):
        store(by_row, (_SCALE, at), repeat(scale[0]))
    if len(scale) > 1:
        for row in range(count):
            by_row[_SCALE, row] = scale[np.uintp(start + row)]
    # Padding that counts for nothing spares a mask in the loop, which is slow under AVX2.
    for row in range(count, count + -count % WIDTH):
        by_row[_SCALE, row], by_row[_SUM, row] = 0.0, 1.0
    running, product = repeat(0.0), repeat(1.0)
    for at in range(0, count, WIDTH):
        factor, mass = load(by_row, (_SCALE, at)), load(by_row, (_SUM, at))
        store(by_row, (_SCALE_OVER_SUM, at), where(mass >= 1.0, factor / mass, 0.0))
        log_density = where(mass >= 1.0, load(by_row, (_LOG_DENSITY, at)), -np.inf)
        if wants_rows or len(scale) > 1:
            log_density += log(maximum(load(by_row, (_SUM, at)), 1.0))
            store(by_row, (_LOG_DENSITY, at), log_density)
        else:
            product *= maximum(mass, 1.0)
        running += where(factor != 0.0, factor * log_density, 0.0)
    return total(running + scale[0] * log(product))


@nonallocating
def _scale_shares(terms: Array, line: int, by_row: Array, count: int) -> float:
    """Turn a line of terms into scaled shares, and return their sum."""
    running = repeat(0.0)
    for at in range(0, count, WIDTH):
        share = load(terms, (line, at)) * load(by_row, (_SCALE_OVER_SUM, at))
        store(terms, (line, at), share)
        running += share
    return total(running)


@kernel
def gaussian_mixture(
    x: Array, w: Array, mean: Array, cov: Array, scale: Array, wanted_bits: np.ndarray
) -> Results:
    """Return each row's log density, their sum weighted by `scale`, and that sum's gradients.

    `x` is (N, D), `w` (1 or N, K), `mean` (K, D), `cov` (1 or K, D, D) and `scale` (1 or N,).
    Invalid weights or covariances give `-inf`. The gradient in a zero weight is reported as zero.
    """
    wanted = wanted_bits.item()
    results = new_results(x, w, mean, cov, scale, wanted)
    rows, log_likelihood, d_x, d_w, d_mean, d_cov = results
    n_rows, n_features = x.shape
    wants_scatter = wanted & (1 << D_X | 1 << D_COV)
    wants_gradients = wants_scatter | wanted & (1 << D_W | 1 << D_MEAN)

    whiteners, log_peaks = np.zeros(cov.shape), np.zeros(len(cov))
    valid = on_simplex(w)
    for c in range(len(cov)):
        log_peaks[c] = whiten(cov[c], whiteners[c])
        valid &= math.isfinite(log_peaks[c])
    if n_rows == 0 or not valid:
        for row in range(len(rows)):
            rows[row] = -np.inf
        log_likelihood[()] = -np.inf if n_rows else 0.0
        return results

    on = switched_on(w)
    centres, weighted_sums = np.zeros((len(on), n_features)), np.zeros((len(on), n_features))
    is_white = _fill_centres(mean, on, whiteners, centres)
    precisions, multipliers, masses = np.zeros(cov.shape), np.zeros(cov.shape), np.zeros(len(cov))
    for c in range(len(cov)):
        fill_multiplier(whiteners[c], is_white, precisions[c], multipliers[c])
    offsets = np.zeros(len(on))
    for line in range(len(on)):
        log_weight = math.log(w[0, on[line]]) if len(w) == 1 else 0.0
        offsets[line] = log_peaks[on[line] % len(cov)] + log_weight

    points, weighted, shares = new_block(n_features), new_block(n_features), new_block(len(on))
    by_row = new_block(4)
    for start in range(0, n_rows, BLOCK):
        count = min(BLOCK, n_rows - start)
        for i in range(n_features):
            read_column(x, i, start, count, points, i)
        if is_white:
            whiten_points(points, count, mean[on[0]], whiteners[0])
        for line in range(len(on)):
            if is_white:
                unit_log_densities(points, count, centres[line], offsets[line], shares, line)
            else:
                whitener = whiteners[on[line] % len(cov)]
                log_densities(points, count, centres[line], whitener, offsets[line], shares, line)
        if len(w) > 1:
            add_log_weights(w, on, start, count, shares, by_row)
        _exponentiate(shares, len(on), count, by_row)
        log_likelihood[()] += _scaled_total(by_row, scale, start, count, len(rows) > 0)
        if len(rows):
            for row in range(count):
                rows[np.uintp(start + row)] = by_row[_LOG_DENSITY, row]
        if not wants_gradients:
            continue

        for line in range(len(on)):
            k, mass = on[line], _scale_shares(shares, line, by_row, count)
            c = k % len(cov)
            masses[c] += mass
            if len(w) == 1:
                d_w[0, k] += mass / w[0, k]
            else:
                fill_weight_gradients(w, k, start, count, shares, line, d_w)
            add_deviations(shares, line, points, centres[line], count, weighted_sums[line])
            if not wants_scatter or (is_white and line < len(on) - 1):
                continue
            if is_white:  # All the components share one scatter matrix, about the first centre.
                sum_weighted_deviations(shares, by_row, points, centres, count, weighted)
            else:
                weigh_deviations(shares, line, points, centres[line], count, weighted)
            for i in range(n_features):
                centre = centres[0 if is_white else line][: i + 1]
                add_deviations(weighted, i, points, centre, count, d_cov[c, i])
            if len(d_x):
                add_row_gradients(multipliers[c], weighted, start, count, d_x)

    if not math.isfinite(log_likelihood.item()):
        check_no_gaps(x)
    for line in range(len(on)):
        for i in range(n_features):
            for j in range(n_features):
                d_mean[on[line], i] += (
                    multipliers[on[line] % len(cov), i, j] * weighted_sums[line, j]
                )
                if is_white:  # Correct the scatter for being about the first centre.
                    d_cov[0, i, j] -= weighted_sums[line, i] * centres[line, j]
    if wants_scatter:
        for c in range(len(cov)):
            fill_cov_gradient(multipliers[c], precisions[c], masses[c], d_cov[c], whiteners[c])
    return results
