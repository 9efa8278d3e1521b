"""The logarithms of an option's density and of its two tails, for any noise."""

import numpy as np

from pymc_simplex._compile.elementary import exp, log
from pymc_simplex._compile.jit import inline, nonallocating
from pymc_simplex._compile.lanes import Lanes, maximum, minimum, where
from pymc_simplex._perturbed.argmax.kernels.readings import Work, locate_option
from pymc_simplex._perturbed.noise.kernels.formulas import (
    EXPONENTIAL,
    GUMBEL,
    LOG_ROOT_TWO_PI,
    LOGISTIC,
    LOWER,
    NORMAL,
    TABULATED,
    UNIFORM,
    named,
)
from pymc_simplex._perturbed.noise.kernels.survival_table import LEAST_LOG_CDF, read_survival
from pymc_simplex._perturbed.noise.kernels.table import ORDER, read

#: The two sides of a value.
BELOW, ABOVE = range(2)


@nonallocating
def _log_cdf_and_density(work: Work, j: int, z: Lanes) -> tuple[Lanes, Lanes]:
    if work.family == TABULATED:
        beyond = locate_option(work, j, z)
        log_cdf, log_hazard = read(work.table, work.places)
        log_density = log_cdf + log_hazard - 2.0 * beyond
    else:
        cdf, exponent, hazard, hazard_exponent, _ = named(work.family, z)
        log_cdf, log_density = log(cdf) + exponent, log(cdf * hazard) + exponent + hazard_exponent
    is_inside = z > work.summary[work.noise_of[j], LOWER]
    return where(is_inside, log_cdf, -np.inf), where(is_inside, log_density, -np.inf)


@inline
def log_density_of(work: Work, j: int, z: Lanes) -> Lanes:
    """Return the log density of option j's standardised noise."""
    if work.family == NORMAL:
        return -0.5 * z * z - LOG_ROOT_TWO_PI
    if work.family == LOGISTIC:
        return -abs(z) - 2.0 * log(1.0 + exp(-abs(z)))
    return _log_cdf_and_density(work, j, z)[1]


@nonallocating
def log_tail_of(work: Work, j: int, z: Lanes, side: int) -> Lanes:
    """Return the log-probability that option j's standardised noise lies on this side of z.

    Far in its upper tail, a tabulated noise is accurate only with the table of `with_survival`.
    """
    family = work.family
    if side == ABOVE and family == EXPONENTIAL:
        return minimum(-z, 0.0)
    is_symmetric = family != GUMBEL and family != TABULATED
    if side == ABOVE and is_symmetric:
        z = (1.0 if family == UNIFORM else 0.0) - z
    log_cdf = _log_cdf_and_density(work, j, z)[0]
    if side == BELOW or is_symmetric:
        return log_cdf
    if family == TABULATED and work.table.shape[1] == 3 * ORDER:
        log_rest = read_survival(work.table, work.places)
        return where(log_cdf > LEAST_LOG_CDF, log_rest, log(1.0 - exp(log_cdf)))
    series = -log_cdf * (1.0 + log_cdf * (0.5 + log_cdf * (1 / 6)))
    log_rest = log(maximum(where(log_cdf > -1e-4, series, 1.0 - exp(log_cdf)), 0.0))
    return where(z > 40.0, -z, log_rest) if family == GUMBEL else log_rest
