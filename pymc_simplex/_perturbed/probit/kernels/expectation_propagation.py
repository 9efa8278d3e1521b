"""The log-probability that a normal vector is positive, for one vector in each lane.

Expectation propagation (EP) replaces each condition w_i > 0 with a Gaussian factor, the *site*
exp(-precision (w_i - centre)^2 / 2). The Gaussian without site i is its *cavity*. Each site is
adjusted until the whole Gaussian has the mean and variance in w_i that the cavity has when it is
cut off at zero (Cunningham, Hennig and Lacoste-Julien 2011).

A cavity is usually found by dividing a site out. In the tails a site can hold all but 1e-16 of its
variable's precision, so here each cavity is built from the prior and the other sites.
"""

from typing import NamedTuple

import numpy as np

from pymc_simplex._compile.elementary import log
from pymc_simplex._compile.jit import inline, nonallocating, subroutine
from pymc_simplex._compile.lanes import (
    WIDTH,
    Lanes,
    Mask,
    any_of,
    load,
    maximum,
    repeat,
    sqrt,
    store,
    where,
)
from pymc_simplex._perturbed.kernels.scratch import new_lanes
from pymc_simplex._perturbed.noise.kernels.formulas import normal_log_cdf
from pymc_simplex._perturbed.probit.kernels.remainder import (
    Remainder,
    find_remainder,
    new_remainder,
)
from pymc_simplex._perturbed.probit.kernels.site_errors import (
    SiteErrors,
    describe_site,
    new_site_errors,
)
from pymc_simplex._perturbed.probit.kernels.truncated_normal import HIGHEST, hazard_mean_variance

#: Sweeps end when no variable's mean or standard deviation moves by this many standard deviations.
TOLERANCE, MOST_SWEEPS = 1e-8, 1000
# Far in the tails each site is either on or off, and sweeps can cycle. After this many, a sweep
# ends at its first large move, which is Murty's (1974) rule against cycles.
_FREE_SWEEPS = 30
#: The Gaussians: the input, that with the sites that a sweep has passed, and that with others too.
PRIOR, _PASSED, _CAVITY = range(3)
_LEAST_VARIANCE = 1e-17


class Propagation(NamedTuple):
    """Each array's last axis holds the lanes."""

    #: Of each Gaussian. The input's variances are one, and only entries with j <= i are kept.
    means: np.ndarray
    covariances: np.ndarray
    site_precision: np.ndarray
    site_centre: np.ndarray
    #: The cavity's mean in units of its standard deviation.
    cavity_score: np.ndarray
    #: The share of the cavity's variance that is left when it is cut off.
    variance_left: np.ndarray
    #: The derivative of EP's log-probability in the prior mean.
    prior_slope: np.ndarray
    #: One over each variable's standard deviation with all the sites.
    sharpness: np.ndarray
    column: np.ndarray
    moments: np.ndarray
    errors: SiteErrors
    remainder: Remainder


@subroutine
def new_propagation(size: int) -> Propagation:
    return Propagation(
        new_lanes(3 * size).reshape(3, size, WIDTH),
        new_lanes(3 * size * size).reshape(3, size, size, WIDTH),
        new_lanes(size),
        new_lanes(size),
        new_lanes(size),
        new_lanes(size),
        new_lanes(size),
        new_lanes(size),
        new_lanes(size),
        new_lanes(HIGHEST + 1),
        new_site_errors(size),
        new_remainder(size),
    )


@inline
def _absorb(
    work: Propagation, i: int, source: int, target: int, start: int, end: int
) -> tuple[Lanes, Lanes]:
    """Multiply a Gaussian by site i, and write the variables from `start` to `end` of the product.

    Return the share of w_i's variance that is left, and the site's squared distance from its mean.
    """
    means, covariances, precision = work.means, work.covariances, load(work.site_precision, (i, 0))
    left = 1.0 / (1.0 + precision * maximum(load(covariances, (source, i, i, 0)), _LEAST_VARIANCE))
    gain, gap = precision * left, load(work.site_centre, (i, 0)) - load(means, (source, i, 0))
    for j in range(start, end):
        store(work.column, (j, 0), load(covariances, (source, max(i, j), min(i, j), 0)))
    for j in range(start, end):
        regression = gain * load(work.column, (j, 0))
        store(means, (target, j, 0), load(means, (source, j, 0)) + regression * gap)
        for k in range(start, j + 1):
            explained = regression * load(work.column, (k, 0))
            store(covariances, (target, j, k, 0), load(covariances, (source, j, k, 0)) - explained)
    return left, gain * gap * gap


@inline
def _update_site(work: Propagation, i: int, cavity: int, is_held: Mask) -> Lanes:
    """Match variable i's moments, and return its squared move."""
    sd = sqrt(maximum(load(work.covariances, (cavity, i, i, 0)), _LEAST_VARIANCE))
    sharpness = 1.0 / sd
    z = load(work.means, (cavity, i, 0)) * sharpness
    hazard, mean, variance = hazard_mean_variance(z, work.moments)
    precision, centre = load(work.site_precision, (i, 0)), load(work.site_centre, (i, 0))
    inverse = 1.0 / (mean * variance)
    new_precision = hazard * inverse * (mean * sharpness) * (mean * sharpness)
    store(work.site_precision, (i, 0), where(is_held, precision, new_precision))
    new_centre = sd * (mean + variance * variance * inverse)
    store(work.site_centre, (i, 0), where(is_held, centre, new_centre))
    store(work.cavity_score, (i, 0), z)
    store(work.variance_left, (i, 0), variance)
    store(work.prior_slope, (i, 0), hazard * sharpness)

    # In units of the cavity, the old site gave the precision 1 + gain.
    gain = precision * sd * sd
    move, growth = (
        mean * (1.0 + gain) - (z + gain * centre * sharpness),
        variance * (1.0 + gain) - 1.0,
    )
    return move * move * variance + growth * growth


@nonallocating
def _fit_sites(work: Propagation, size: int) -> None:
    for i in range(size):
        store(work.site_precision, (i, 0), repeat(0.0))
        store(work.site_centre, (i, 0), repeat(0.0))
    for sweep in range(MOST_SWEEPS):
        moved, passed = repeat(0.0), PRIOR
        for i in range(size):
            cavity = passed
            for j in range(size - 1, i, -1):
                _absorb(work, j, cavity, _CAVITY, i, j)
                cavity = _CAVITY
            moved += _update_site(
                work, i, cavity, moved > (np.inf if sweep < _FREE_SWEEPS else 1.0)
            )
            _absorb(work, i, passed, _PASSED, i + 1, size)
            passed = _PASSED
        if not any_of(moved > TOLERANCE**2):
            break


@nonallocating
def log_probability(work: Propagation, size: int, rows: int) -> Lanes:
    """Run EP on the first `size` variables, and add the remainder in the first `rows` lanes.

    EP's probability is the prior's mean of all the sites' product, times each cavity's chance of
    its condition over its mean of its site.
    """
    _fit_sites(work, size)
    errors, covariance, log_p = work.errors, work.covariances[_PASSED], repeat(0.0)
    for i in range(size):
        left, squared_distance = _absorb(work, i, _PASSED if i else PRIOR, _PASSED, 0, size)
        # Variable i's own entries may shrink by many digits, which a difference would lose.
        for j in range(size):
            store(covariance, (max(i, j), min(i, j), 0), load(work.column, (j, 0)) * left)
        z = load(work.cavity_score, (i, 0))
        hazard, mean, variance = hazard_mean_variance(z, work.moments)
        log_p += normal_log_cdf(z) + 0.5 * (hazard / mean - squared_distance + log(left / variance))
        describe_site(errors, i, z, work.moments)

    for i in range(size):
        sharpness = 1.0 / sqrt(maximum(load(covariance, (i, i, 0)), 1e-100))
        store(work.sharpness, (i, 0), sharpness)
        store(errors.correlation, (i, i, 0), repeat(0.0))
        for j in range(i):
            correlation = load(covariance, (i, j, 0)) * sharpness * load(work.sharpness, (j, 0))
            store(errors.correlation, (i, j, 0), correlation)
            store(errors.correlation, (j, i, 0), correlation)
    return log_p + find_remainder(errors, size, rows, work.remainder)
