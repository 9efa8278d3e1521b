"""Moments of a normal variable with mean z and unit variance, given that it is positive.

They obey m[n + 1] = z m[n] + n m[n - 1]. That recurrence is stable upwards unless z is far below
zero, and there it is run downwards.
"""

import numpy as np

from pymc_simplex._compile.jit import inline, nonallocating
from pymc_simplex._compile.lanes import Lanes, any_of, load, minimum, repeat, sqrt, store, where
from pymc_simplex._perturbed.kernels.noises import normal

#: The highest order of cumulant.
HIGHEST = 7
#: Above this z, the truncation is not felt.
UNFELT = 9.0
_FAR_LEFT, _DEPTH = -4.0, 48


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
    near = minimum(z, UNFELT)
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
            where((z < UNFELT) | (repeat(n) < 3.0), load(cumulants, (n, 0)) * power, 0.0),
        )
