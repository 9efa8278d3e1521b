"""What expectation propagation leaves out of a log-probability, in standardised variables.

Let y be EP's Gaussian with zero means and unit variances, and Q its correlations. Each condition,
divided by the site that stood in for it, is the *site error*

    e(y_i) = [y_i > -bound] exp(log_scale - linear y_i + site_share y_i^2 / 2),

whose four constants depend only on the cavity's score. The exact log-probability is EP's plus the
*remainder*, log E[e(y_1) ... e(y_n)] (Opper, Paquet and Winther 2013).

Derivatives in a score are taken along a *shift* of the cavity's natural parameter: the log of the
cavity gains the shift times y_i.
"""

from typing import NamedTuple

import numpy as np

from pymc_simplex._compile.elementary import log
from pymc_simplex._compile.jit import inline, nonallocating, subroutine
from pymc_simplex._compile.lanes import WIDTH, Lanes, load, maximum, minimum, repeat, sqrt, store
from pymc_simplex._perturbed.kernels.scratch import new_lanes
from pymc_simplex._perturbed.noise.kernels.formulas import normal_log_cdf
from pymc_simplex._perturbed.probit.kernels.lane_matrices import new_matrix
from pymc_simplex._perturbed.probit.kernels.truncated_normal import (
    HIGHEST,
    hazard_mean_variance,
    write_cumulants,
)

#: Past these scores a site error has all but stopped changing, and its formulas would lose digits.
LOWEST_SCORE, HIGHEST_SCORE = -100.0, 30.0


class SiteErrors(NamedTuple):
    """The remainder's arguments, for a problem in each lane."""

    #: Q, with zeros on its diagonal.
    correlation: np.ndarray
    score: np.ndarray
    bound: np.ndarray
    log_scale: np.ndarray
    linear: np.ndarray
    #: The shares of y_i's precision that come from its site and from its cavity.
    site_share: np.ndarray
    cavity_share: np.ndarray
    #: Entry [i, n] is the nth standardised cumulant of cavity i, once it is cut off.
    cumulants: np.ndarray


class Slopes(NamedTuple):
    """Derivatives in the shifts and in Q. Only the symmetric part off Q's diagonal matters."""

    shift: np.ndarray
    correlation: np.ndarray


@subroutine
def new_site_errors(size: int) -> SiteErrors:
    return SiteErrors(
        new_matrix(size),
        new_lanes(size),
        new_lanes(size),
        new_lanes(size),
        new_lanes(size),
        new_lanes(size),
        new_lanes(size),
        new_lanes(size * (HIGHEST + 1)).reshape(size, HIGHEST + 1, WIDTH),
    )


@subroutine
def new_slopes(size: int) -> Slopes:
    return Slopes(new_lanes(size), new_matrix(size))


@nonallocating
def describe_site(errors: SiteErrors, i: int, score: Lanes, moments: np.ndarray) -> None:
    """Write the constants of site error i. `moments` is scratch."""
    z = minimum(maximum(score, LOWEST_SCORE), repeat(HIGHEST_SCORE))
    hazard, mean, variance = hazard_mean_variance(z, moments)
    store(errors.score, (i, 0), z)
    store(errors.bound, (i, 0), mean / sqrt(variance))
    store(errors.log_scale, (i, 0), 0.5 * (log(variance) - hazard * hazard) - normal_log_cdf(z))
    store(errors.linear, (i, 0), hazard * sqrt(variance))
    store(errors.site_share, (i, 0), hazard * mean)
    store(errors.cavity_share, (i, 0), variance)
    write_cumulants(z, moments, errors.cumulants[i])


@inline
def along_shift(
    errors: SiteErrors,
    i: int,
    of_bound: Lanes,
    of_log_scale: Lanes,
    of_linear: Lanes,
    of_site_share: Lanes,
) -> Lanes:
    """Turn derivatives in the four constants of site error i into one in its shift."""
    half_skewness, linear = 0.5 * load(errors.cumulants, (i, 3, 0)), load(errors.linear, (i, 0))
    return (
        of_bound * (1.0 - half_skewness * load(errors.bound, (i, 0)))
        + of_log_scale * (half_skewness - linear)
        + of_linear * (half_skewness * linear - load(errors.site_share, (i, 0)))
        - of_site_share * 2.0 * half_skewness * load(errors.cavity_share, (i, 0))
    )
