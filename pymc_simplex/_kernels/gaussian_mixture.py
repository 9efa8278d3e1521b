"""The log-likelihood of a Gaussian mixture and its gradient, in one pass over the data."""

import math

import numpy as np

from pymc_simplex._kernels.blocks import BLOCK, new_block, normalise, read_column
from pymc_simplex._kernels.elementary import log
from pymc_simplex._kernels.gaussian import log_densities, moment, unit_log_densities, whiten
from pymc_simplex._kernels.jit import kernel, subroutine
from pymc_simplex._kernels.lanes import (
    WIDTH,
    lane_numbers,
    load,
    maximum,
    repeat,
    store,
    total,
    where,
)
from pymc_simplex._kernels.linalg import Array

# How far weights may stray from the simplex, as in `pm.Mixture`.
WEIGHT_TOLERANCE = 1e-5
# The results, by position. Bit `i` of `wanted` asks for result `i`; others may be left unfilled.
ROWS, TOTAL, D_X, D_W, D_MEAN, D_COV = range(6)
# Whitening the data once, about one mean, loses digits of means that are further apart than this
# many standard deviations.
_WIDEST_SHARED_FRAME = 1e3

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


@subroutine
def on_simplex(w: Array) -> bool:
    """Tell whether every row of `w` is a probability vector, up to rounding."""
    valid = True
    for row in range(len(w)):
        mass = 0.0
        for k in range(w.shape[1]):
            mass += w[row, k]
            valid &= w[row, k] >= -WEIGHT_TOLERANCE
        valid &= abs(mass - 1) <= WEIGHT_TOLERANCE
    return valid


@subroutine
def _switched_on(w: Array) -> np.ndarray:
    """List the components to which some row gives weight."""
    on, n_on = np.empty(w.shape[1], np.intp), 0
    for k in range(w.shape[1]):
        for row in range(len(w)):
            if w[row, k] > 0:
                on[n_on] = k
                n_on += 1
                break
    return on[:n_on]


@subroutine
def _whiten_means(mean: Array, on: np.ndarray, whitener: Array, white_mean: Array) -> bool:
    """Whiten the means about the first that is on, and tell whether all stay near it."""
    near = True
    for k in on:
        for i in range(len(whitener)):
            white = 0.0
            for j in range(i + 1):
                white += whitener[i, j] * (mean[k, j] - mean[on[0], j])
            white_mean[k, i] = white
            near &= abs(white) < _WIDEST_SHARED_FRAME
    return near


@subroutine
def _whiten_points(points: Array, count: int, centre: Array, whitener: Array) -> None:
    for at in range(0, count, WIDTH):
        for i in range(len(centre) - 1, -1, -1):
            white = repeat(0.0)
            for j in range(i + 1):
                white += whitener[i, j] * (load(points, (j, at)) - centre[j])
            store(points, (i, at), white)


@subroutine
def _add_pull(
    deviations: Array, count: int, whitener: Array, is_white: bool, d_x: Array, start: int
) -> None:
    """Subtract `precision @ deviation` from each row's gradient."""
    for i in range(len(whitener)):
        for j in range(len(whitener)):
            factor = _to_gradient(whitener, is_white, i, j)
            for row in range(count):
                d_x[np.uintp(start + row), i] -= factor * deviations[j, row]


@subroutine
def _to_gradient(whitener: Array, is_white: bool, i: int, j: int) -> float:
    """Return an entry of the matrix that takes a deviation to a gradient in the mean.

    That is the precision, or the transposed whitener for a deviation that is already whitened.
    """
    if is_white:
        return whitener[j, i]
    entry = 0.0
    for k in range(max(i, j), len(whitener)):
        entry += whitener[k, i] * whitener[k, j]
    return entry


@subroutine
def _mean_gradient(whitener: Array, is_white: bool, moments: Array) -> None:
    """Turn a sum of deviations into the gradient in the mean, in place."""
    if not is_white:
        for i in range(len(moments) - 1, -1, -1):
            moments[i] *= whitener[i, i]
            for j in range(i):
                moments[i] += whitener[i, j] * moments[j]
    for i in range(len(moments)):
        moments[i] *= whitener[i, i]
        for j in range(i + 1, len(moments)):
            moments[i] += whitener[j, i] * moments[j]


@subroutine
def _cov_gradient(whitener: Array, is_white: bool, mass: float, scatter: Array) -> None:
    """Turn the lower triangle of a scatter matrix into the gradient in the covariance, in place."""
    size = len(scatter)
    for i in range(size):
        for j in range(i):
            scatter[j, i] = scatter[i, j]
    for _ in range(2):
        for i in range(size):
            _mean_gradient(whitener, is_white, scatter[i])
        for i in range(size):
            for j in range(i):
                scatter[j, i], scatter[i, j] = scatter[i, j], scatter[j, i]
    for i in range(size):
        for j in range(size):
            scatter[i, j] = (scatter[i, j] - mass * _to_gradient(whitener, False, i, j)) / 2


@kernel
def gaussian_mixture(
    x: Array, w: Array, mean: Array, cov: Array, scale: Array, wanted_bits: np.ndarray
) -> Results:
    """Return each row's log density, their sum weighted by `scale`, and that sum's gradients.

    `x` is (N, D), `w` (1 or N, K), `mean` (K, D), `cov` (1 or K, D, D) and `scale` (1 or N,).
    Invalid weights or covariances give `-inf`. The gradient in a zero weight is reported as zero.
    """
    wanted = wanted_bits[()]
    results = new_results(x, w, mean, cov, scale, wanted)
    rows, log_likelihood, d_x, d_w, d_mean, d_cov = results
    n_rows, n_features = x.shape
    wants_x, wants_cov = wanted >> D_X & 1, wanted >> D_COV & 1

    whiteners, log_peaks = np.empty(cov.shape), np.empty(len(cov))
    valid = on_simplex(w)
    for c in range(len(cov)):
        log_peaks[c] = whiten(cov[c], whiteners[c])
        valid &= math.isfinite(log_peaks[c])
    if n_rows == 0 or not valid:
        rows.fill(-np.inf)
        log_likelihood[()] = -np.inf if n_rows else 0.0
        return results

    # With one covariance, whiten each row once rather than once for each component.
    on, centres = _switched_on(w), np.empty(mean.shape)
    is_white = len(cov) == 1 and _whiten_means(mean, on, whiteners[0], centres)
    origin = np.empty(n_features)
    for i in range(n_features):
        origin[i] = mean[on[0], i]
        if not is_white:
            for k in on:
                centres[k, i] = mean[k, i]
    offsets, masses = np.empty(len(on)), np.zeros(len(cov))
    for line, k in enumerate(on):
        offsets[line] = log_peaks[k % len(cov)] + (math.log(w[0, k]) if len(w) == 1 else 0.0)

    points, deviations, shares = new_block(n_features), new_block(n_features), new_block(len(on))
    log_sums, scales = new_block(1), new_block(1)
    for start in range(0, n_rows, BLOCK):
        count = min(BLOCK, n_rows - start)
        for i in range(n_features):
            read_column(x, i, start, count, points, i)
        if is_white:
            _whiten_points(points, count, origin, whiteners[0])
        for line, k in enumerate(on):
            if is_white:
                unit_log_densities(points, count, centres[k], offsets[line], shares, line)
            else:
                whitener = whiteners[k % len(cov)]
                log_densities(points, count, centres[k], whitener, offsets[line], shares, line)
            if len(w) > 1:
                read_column(w, k, start, count, log_sums, 0)
                for at in range(0, count, WIDTH):
                    log_weight = log(maximum(load(log_sums, (0, at)), 0.0))
                    store(shares, (line, at), load(shares, (line, at)) + log_weight)
        normalise(shares, len(on), count, log_sums)
        for row in range(count if len(rows) else 0):
            rows[np.uintp(start + row)] = log_sums[0, row]

        for row in range(count if len(scale) > 1 else 0):
            scales[0, row] = scale[start + row]
        running = repeat(0.0)
        for at in range(0, count, WIDTH):
            given = load(scales, (0, at)) if len(scale) > 1 else repeat(scale[0])
            factor = where(lane_numbers() < count - at, given, 0.0)
            store(scales, (0, at), factor)
            running += where(factor != 0.0, factor * load(log_sums, (0, at)), 0.0)
        log_likelihood[()] += total(running)
        if wanted >> D_X == 0:
            continue

        for line, k in enumerate(on):
            c = k % len(cov)
            running = repeat(0.0)
            for at in range(0, count, WIDTH):
                share = load(shares, (line, at)) * load(scales, (0, at))
                store(shares, (line, at), share)
                running += share
            mass = total(running)
            masses[c] += mass
            if len(w) == 1:
                d_w[0, k] += mass / w[0, k]
            else:
                for row in range(count):
                    weight = w[start + row, k]
                    d_w[start + row, k] = shares[line, row] / weight if weight > 0 else 0.0
            for i in range(n_features):
                d_mean[k, i] += moment(shares, line, points, i, centres[k, i], count)
            if not is_white and (wants_x or wants_cov):
                for i in range(n_features):
                    for at in range(0, count, WIDTH):
                        deviation = load(points, (i, at)) - centres[k, i]
                        store(deviations, (i, at), load(shares, (line, at)) * deviation)
                    for j in range(i + 1):
                        d_cov[c, i, j] += moment(deviations, i, points, j, centres[k, j], count)
                if wants_x:
                    _add_pull(deviations, count, whiteners[c], False, d_x, start)
        if is_white and (wants_x or wants_cov):
            for i in range(n_features):
                for at in range(0, count, WIDTH):
                    deviation = load(scales, (0, at)) * load(points, (i, at))
                    for line in range(len(on)):
                        deviation -= load(shares, (line, at)) * centres[on[line], i]
                    store(deviations, (i, at), deviation)
                for j in range(i + 1):
                    d_cov[0, i, j] += moment(deviations, i, points, j, 0.0, count)
            if wants_x:
                _add_pull(deviations, count, whiteners[0], True, d_x, start)

    for k in on:
        if is_white:
            # The scatter was taken about the origin on one side; move it to the means.
            for i in range(n_features):
                for j in range(i + 1):
                    d_cov[0, i, j] -= d_mean[k, i] * centres[k, j]
        _mean_gradient(whiteners[k % len(cov)], is_white, d_mean[k])
    for c in range(len(cov) if wants_cov else 0):
        _cov_gradient(whiteners[c], is_white, masses[c], d_cov[c])
    return results
