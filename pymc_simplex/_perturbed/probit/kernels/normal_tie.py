"""The log density that some options tie for the highest total, under normal noise of any scales.

That is the integral over t of prod_{tied} f_i(t - x_i) * prod_{others} F_j(t - x_j). The first
product is a constant times one normal density, whose total then has to beat the others. A single
"tied" option gives the probit's likelihood, and several give the likelihood of shares.
"""

import numpy as np

from pymc_simplex._compile.elementary import log
from pymc_simplex._compile.jit import inline, kernel, nonallocating
from pymc_simplex._compile.lanes import (
    WIDTH,
    Lanes,
    load,
    maximum,
    minimum,
    repeat,
    sqrt,
    store,
    where,
)
from pymc_simplex._perturbed.kernels.scratch import new_lanes
from pymc_simplex._perturbed.noise.kernels.formulas import FAR, LOG_ROOT_TWO_PI
from pymc_simplex._perturbed.noise.kernels.table import ORDER
from pymc_simplex._perturbed.probit.kernels.integral import DERIVATIVE, LINES, VALUE, beat_rivals

# A rival's scale counts as at least this share of the winner's, which changes no digit.
_LEAST_SCALE = 1e-12


@inline
def _pool(xs: np.ndarray, scales: np.ndarray, tied: int) -> tuple[Lanes, Lanes, Lanes]:
    """Return the finest tied option's score, and the product's mean from there and its scale."""
    origin, finest = load(xs, (0, 0)), load(scales, (0, 0))
    for k in range(1, tied):
        scale = load(scales, (k, 0))
        origin, finest = where(scale < finest, load(xs, (k, 0)), origin), minimum(scale, finest)
    weights = weighted = repeat(0.0)
    for k in range(tied):
        relative = finest / load(scales, (k, 0))
        weights += relative * relative
        weighted += relative * relative * (load(xs, (k, 0)) - origin)
    return origin, weighted / weights, finest / sqrt(weights)


@nonallocating
def _in_lanes(
    xs: np.ndarray, scales: np.ndarray, tied: int, leads: np.ndarray, ratios: np.ndarray
) -> Lanes:
    """Take a row in each lane, with the tied options first. Overwrite it with its gradients."""
    origin, mean, pooled = _pool(xs, scales, tied)
    rivals = len(xs) - tied
    for j in range(rivals):
        unit = 1.0 / maximum(load(scales, (tied + j, 0)), _LEAST_SCALE * pooled)
        lead = (origin - load(xs, (tied + j, 0)) + mean) * unit
        store(leads, (j, VALUE, 0), maximum(minimum(lead, FAR), -FAR))
        store(ratios, (j, VALUE, 0), maximum(pooled * unit, 1 / FAR))
        store(scales, (tied + j, 0), unit)
    log_p = beat_rivals(leads, ratios, rivals) + log(pooled) - (tied - 1) * LOG_ROOT_TWO_PI

    # The derivatives of log_p in the pooled mean, and in the log of the pooled scale.
    by_mean, by_pooled = repeat(0.0), repeat(1.0)
    for j in range(rivals):
        unit, by_lead = load(scales, (tied + j, 0)), load(leads, (j, DERIVATIVE, 0))
        by_log_ratio = load(ratios, (j, DERIVATIVE, 0)) * load(ratios, (j, VALUE, 0))
        by_mean, by_pooled = by_mean + by_lead * unit, by_pooled + by_log_ratio
        by_log_unit = by_lead * load(leads, (j, VALUE, 0)) + by_log_ratio
        store(xs, (tied + j, 0), -by_lead * unit)
        store(scales, (tied + j, 0), -by_log_unit * unit)
    for k in range(tied):
        unit = 1.0 / load(scales, (k, 0))
        residual, share = load(xs, (k, 0)) - origin - mean, (pooled * unit) * (pooled * unit)
        z = residual * unit
        log_p -= log(load(scales, (k, 0))) + 0.5 * z * z
        by_log_scale = z * z - 1.0 + share * (by_pooled - 2.0 * by_mean * residual)
        store(xs, (k, 0), by_mean * share - z * unit)
        store(scales, (k, 0), by_log_scale * unit)
    return log_p


@kernel
def normal_tie(
    settings: np.ndarray,
    x: np.ndarray,
    scale: np.ndarray,
    shift: np.ndarray,
    which: np.ndarray,
    summary: np.ndarray,
    breakpoints: np.ndarray,
    table: np.ndarray,
    is_tied: np.ndarray,
    cotangent: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return each row's log density, and gradients as `race` does. The tables are not read."""
    rows, options = shape = x.shape
    if (
        scale.shape != shape
        or is_tied.shape != shape
        or (cotangent.size and len(cotangent) != rows)
    ):
        raise ValueError("the logits, the noise and the observations must have matching shapes")
    log_p, x_gradient, scale_gradient = np.empty((rows, 1)), np.zeros(shape), np.zeros(shape)

    # Rows with the same number of tied options share the lanes, so each number gets a linked list.
    first_with, next_row = np.full(options + 1, -1), np.empty(rows, np.intp)
    for row in range(rows - 1, -1, -1):
        tied, is_valid, is_possible = 0, True, True
        for j in range(options):
            at = np.uintp(row), j
            is_valid &= (x[at] < np.inf) & (scale[at] > 0) & (scale[at] < np.inf)
            is_possible &= (x[at] > -np.inf) | (not is_tied[at])
            tied += is_tied[at]
        if not is_valid:
            log_p[row, 0] = x_gradient[row, :] = scale_gradient[row, :] = np.nan
        elif tied == 0 or not is_possible:
            log_p[row, 0] = -np.inf
        else:
            next_row[row], first_with[tied] = first_with[tied], row

    xs, scales, results = new_lanes(options), new_lanes(options), np.empty(WIDTH)
    leads = new_lanes(options * LINES).reshape(options, LINES, WIDTH)
    ratios = new_lanes(options * LINES).reshape(options, LINES, WIDTH)
    # Unsigned indices spare Numba's test for negative ones.
    row_in, line_of = np.empty(WIDTH, np.uintp), np.empty((WIDTH, options), np.uintp)
    for tied in range(1, options + 1):
        row = first_with[tied]
        while row >= 0:
            lanes = 0
            while lanes < WIDTH and row >= 0:
                row_in[lanes], row, lanes = row, next_row[row], lanes + 1
            for lane in range(WIDTH):
                here, before = row_in[min(lane, lanes - 1)], 0
                for j in range(options):
                    line = line_of[lane, j] = np.uintp(
                        before if is_tied[here, j] else tied + j - before
                    )
                    xs[line, lane], scales[line, lane] = x[here, j], scale[here, j]
                    before += is_tied[here, j]
            store(results, 0, _in_lanes(xs, scales, tied, leads, ratios))
            for lane in range(lanes):
                here = row_in[lane]
                log_p[here, 0], weight = (
                    results[lane],
                    cotangent[here, 0] if cotangent.size else 0.0,
                )
                for j in range(options):
                    x_gradient[here, j] = weight * xs[line_of[lane, j], lane]
                    scale_gradient[here, j] = weight * scales[line_of[lane, j], lane]
    return log_p, x_gradient, scale_gradient, np.zeros((len(shift), ORDER))
