"""The log-probability that a normal vector is positive, for one vector in each lane.

Expectation propagation (EP) replaces each condition w_i > 0 with a Gaussian factor, the *site*
exp(shift w_i - precision w_i^2 / 2). The Gaussian without site i is its *cavity*. Each site is
adjusted until the whole Gaussian has the mean and variance in w_i that the cavity has when it is
cut off at zero (Cunningham, Hennig and Lacoste-Julien 2011). The result is smooth, needs no random
numbers, treats all variables alike and keeps its accuracy in the tails.
"""

from typing import NamedTuple

import numpy as np

from pymc_simplex._compile.elementary import log
from pymc_simplex._compile.jit import inline, nonallocating, subroutine
from pymc_simplex._compile.lanes import (
    WIDTH,
    Lanes,
    any_of,
    load,
    maximum,
    repeat,
    sqrt,
    store,
    where,
)
from pymc_simplex._perturbed.kernels.cumulant_correction import Series, new_series, sum_series
from pymc_simplex._perturbed.kernels.noises import LOG_ROOT_TWO_PI, normal_log_cdf
from pymc_simplex._perturbed.kernels.scratch import new_lanes
from pymc_simplex._perturbed.kernels.truncated_normal import (
    HIGHEST,
    hazard_mean_variance,
    write_cumulants,
)

#: Sweeps end when no variable's mean or standard deviation moves by this many standard deviations.
TOLERANCE, MOST_SWEEPS = 1e-8, 200


class Propagation(NamedTuple):
    """Vectors of shape (size, WIDTH) and matrices of shape (size, size, WIDTH)."""

    #: The input: the vector's mean. Its variances are one.
    prior_mean: np.ndarray
    #: The input correlations, which become the covariance with the sites. Only j <= i is kept.
    covariance: np.ndarray
    mean: np.ndarray
    site_precision: np.ndarray
    site_shift: np.ndarray
    #: The cavity's mean in units of its standard deviation.
    cavity_score: np.ndarray
    #: The share of the cavity's variance that is left when it is cut off.
    variance_left: np.ndarray
    #: One over each variable's standard deviation with the sites.
    sharpness: np.ndarray
    column: np.ndarray
    moments: np.ndarray
    series: Series


@subroutine
def new_propagation(size: int) -> Propagation:
    return Propagation(
        new_lanes(size),
        new_lanes(size * size).reshape(size, size, WIDTH),
        new_lanes(size),
        new_lanes(size),
        new_lanes(size),
        new_lanes(size),
        new_lanes(size),
        new_lanes(size),
        new_lanes(size),
        new_lanes(HIGHEST + 1),
        new_series(size),
    )


@inline
def _update_site(work: Propagation, size: int, i: int) -> tuple[Lanes, Lanes]:
    """Match variable i's moments. Return the ratio of its variances, and its squared move."""
    covariance, mean = work.covariance, work.mean
    old_mean, old_variance = load(mean, (i, 0)), load(covariance, (i, i, 0))
    precision = 1.0 / old_variance
    cavity_precision = maximum(precision - load(work.site_precision, (i, 0)), 1e-15 * precision)
    cavity_sharpness = sqrt(cavity_precision)
    cavity_sd = 1.0 / cavity_sharpness
    z = (old_mean * precision - load(work.site_shift, (i, 0))) * cavity_sd
    hazard, cut_mean, cut_variance = hazard_mean_variance(z, work.moments)
    pull = hazard / cut_variance
    store(work.site_precision, (i, 0), pull * cut_mean * cavity_precision)
    store(work.site_shift, (i, 0), pull * (cut_variance + cut_mean * cut_mean) * cavity_sharpness)
    store(work.cavity_score, (i, 0), z)
    store(work.variance_left, (i, 0), cut_variance)

    new_mean, new_variance = cut_mean * cavity_sd, cut_variance * cavity_sd * cavity_sd
    move, growth = new_mean - old_mean, new_variance - old_variance
    for j in range(size):
        regression = load(covariance, (max(i, j), min(i, j), 0)) * precision
        store(work.column, (j, 0), regression)
        store(mean, (j, 0), load(mean, (j, 0)) + regression * move)
        scaled = regression * growth
        for k in range(j + 1):
            entry = load(covariance, (j, k, 0)) + scaled * load(work.column, (k, 0))
            store(covariance, (j, k, 0), entry)
    # Variable i's own entries may have shrunk by many digits, so they are not left as differences.
    for j in range(size):
        store(covariance, (max(i, j), min(i, j), 0), load(work.column, (j, 0)) * new_variance)
    store(mean, (i, 0), new_mean)
    squared_move = (move * move + growth * growth * precision) * precision
    return new_variance * precision, where(hazard > 0.0, squared_move, 0.0)


@inline
def prior_pull(work: Propagation, i: int) -> Lanes:
    """Return the derivative of EP's log-probability in the prior mean of variable i."""
    return load(work.site_shift, (i, 0)) - load(work.site_precision, (i, 0)) * load(
        work.mean, (i, 0)
    )


@nonallocating
def log_probability(work: Propagation, size: int, edges: np.ndarray) -> Lanes:
    """Run EP on the first `size` variables, and add the correction with these edges."""
    log_p = repeat(0.0)
    for i in range(size):
        store(work.mean, (i, 0), load(work.prior_mean, (i, 0)))
        store(work.site_precision, (i, 0), log_p)
        store(work.site_shift, (i, 0), log_p)
    for _ in range(MOST_SWEEPS):
        determinant_root, moved = repeat(1.0), repeat(0.0)
        for i in range(size):
            ratio, squared_move = _update_site(work, size, i)
            determinant_root *= sqrt(ratio)
            moved += squared_move
        log_p += log(determinant_root)
        if not any_of(moved > TOLERANCE**2):
            break

    series = work.series
    for i in range(size):
        z = load(work.cavity_score, (i, 0))
        hazard, cut_mean, cut_variance = hazard_mean_variance(z, work.moments)
        # Both are log Phi(z) + z^2 / 2 - mean^2 / (2 variance), without its cancellation.
        on_left = -log(hazard) - LOG_ROOT_TWO_PI - 0.5 * cut_mean * cut_mean / cut_variance
        on_right = (
            normal_log_cdf(z) - 0.5 * hazard * (z * z * cut_mean + z + cut_mean) / cut_variance
        )
        log_p += where(z < 0.0, on_left, on_right) - 0.5 * log(cut_variance)
        log_p += 0.5 * prior_pull(work, i) * load(work.prior_mean, (i, 0))
        log_p += 0.5 * load(work.mean, (i, 0)) * load(work.site_shift, (i, 0))

        write_cumulants(z, work.moments, series.cumulants[i])
        sharpness = 1.0 / sqrt(load(work.covariance, (i, i, 0)))
        store(work.sharpness, (i, 0), sharpness)
        store(series.powers, (1, i, i, 0), repeat(0.0))
        for j in range(i):
            correlation = (
                load(work.covariance, (i, j, 0)) * sharpness * load(work.sharpness, (j, 0))
            )
            store(series.powers, (1, i, j, 0), correlation)
            store(series.powers, (1, j, i, 0), correlation)
    return log_p + sum_series(series, size, edges)
