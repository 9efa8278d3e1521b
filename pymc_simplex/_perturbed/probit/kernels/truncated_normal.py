"""Moments and quantiles of a normal variable with unit variance that is cut off on one side.

With the mean z and the cut at zero, the moments obey m[n + 1] = z m[n] + n m[n - 1]. That
recurrence is stable upwards unless z is far below zero, and there it is run downwards.
"""

import math

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import ndtri_exp

from pymc_simplex._compile.elementary import log, polynomial
from pymc_simplex._compile.jit import inline, nonallocating
from pymc_simplex._compile.lanes import Lanes, any_of, load, minimum, repeat, sqrt, store, where
from pymc_simplex._perturbed.noise.kernels.formulas import normal

#: The highest order of cumulant.
HIGHEST = 5
# Above this z, the truncation is not felt.
_UNFELT = 9.0
_FAR_LEFT, _DEPTH = -4.0, 48


def _fit_quantile() -> Polynomial:
    """Fit t + x, where Phi(x) = exp(-t^2 / 2), in 1 / sqrt(t). It has seven digits to x = -150."""
    at_median = (2 * math.log(2)) ** -0.25
    fit = Chebyshev.interpolate(lambda s: s**-2 + ndtri_exp(-0.5 * s**-4), 14, (0.08, at_median))
    # The lower half of the quantile is mirrored for the upper, so they must meet exactly.
    return (fit + at_median**-2 - fit(at_median)).convert(kind=Polynomial)


_QUANTILE, _QUANTILE_SLOPE = (tuple(_fit_quantile().deriv(order).coef[::-1]) for order in (0, 1))


@nonallocating
def _left_moments(z: Lanes, moments: np.ndarray) -> None:
    """Overwrite the moments in the lanes that are far to the left."""
    is_left, unit = z < _FAR_LEFT, -1.0 / minimum(z, _FAR_LEFT)
    # In units of n! / |z|^n, and up to a common factor.
    higher = current = repeat(1.0)
    for n in range(_DEPTH, 0, -1):
        if n <= HIGHEST:
            store(moments, (n, 0), where(is_left, current, load(moments, (n, 0))))
        higher, current = current, current + (n + 1) * (unit * unit) * higher
    factor = 1.0 / current
    for n in range(1, HIGHEST + 1):
        factor *= n * unit
        store(moments, (n, 0), load(moments, (n, 0)) * where(is_left, factor, 1.0))


@inline
def hazard_mean_variance(z: Lanes, moments: np.ndarray) -> tuple[Lanes, Lanes, Lanes]:
    """Return phi(z) / Phi(z), the mean and the variance. `moments` is scratch."""
    hazard = normal(z)[4]
    mean = z + hazard
    variance = 1.0 - hazard * mean
    if any_of(z < _FAR_LEFT):
        _left_moments(z, moments)
        mean = where(z < _FAR_LEFT, load(moments, (1, 0)), mean)
        variance = where(z < _FAR_LEFT, load(moments, (2, 0)) - mean * mean, variance)
    return hazard, mean, variance


@nonallocating
def write_cumulants(z: Lanes, moments: np.ndarray, cumulants: np.ndarray) -> None:
    """Put in `cumulants[n]` the nth cumulant over the nth power of the standard deviation."""
    near = minimum(z, _UNFELT)
    lower, current = repeat(1.0), near + normal(near)[4]
    for n in range(1, HIGHEST + 1):
        store(moments, (n, 0), current)
        lower, current = current, near * current + n * lower
    if any_of(z < _FAR_LEFT):
        _left_moments(z, moments)
    for n in range(1, HIGHEST + 1):
        cumulant, ways = load(moments, (n, 0)), 1.0
        for k in range(1, n):
            cumulant -= ways * load(cumulants, (k, 0)) * load(moments, (n - k, 0))
            ways *= (n - k) / k
        store(cumulants, (n, 0), cumulant)
    unit, power = 1.0 / sqrt(load(cumulants, (2, 0))), repeat(1.0)
    for n in range(1, HIGHEST + 1):
        power *= unit
        store(
            cumulants,
            (n, 0),
            where((z < _UNFELT) | (repeat(n) < 3.0), load(cumulants, (n, 0)) * power, 0.0),
        )


@inline
def quantile_below(level: Lanes, cdf: Lanes, exponent: Lanes) -> tuple[Lanes, Lanes]:
    """Return the x with Phi(x) = level Phi(z), and its derivative in log Phi(z).

    Phi(z) comes as the factor and the exponent that `normal` gives.
    """
    p = level * cdf
    is_lower = p < 0.5
    tail = where(is_lower, p, 1.0 - p)
    t = sqrt(-2.0 * (log(tail) + exponent))
    s = 1.0 / sqrt(t)
    x = polynomial(_QUANTILE, s) - t
    slope = s * s * (1.0 + 0.5 * s * s * s * polynomial(_QUANTILE_SLOPE, s))
    return where(is_lower, x, -x), slope * p / tail
