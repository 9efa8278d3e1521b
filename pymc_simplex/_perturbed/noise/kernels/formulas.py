"""The CDF F and the reversed hazard f / F of each noise, on `Lanes`.

Both come as a factor of moderate size and an exponent. A product over many options then needs no
logarithm for each, and survives tails where F and f underflow.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

from pymc_simplex._compile.elementary import exp, log, polynomial
from pymc_simplex._compile.jit import inline, nonallocating
from pymc_simplex._compile.lanes import Lanes, any_of, maximum, minimum, repeat, where

NORMAL, GUMBEL, LOGISTIC, LAPLACE, CAUCHY, UNIFORM, EXPONENTIAL, TABULATED = range(8)
#: The columns of a noise's summary. REACH is the length in u of a first panel.
NOISE_WIDTH, LOWER, UPPER, REACH, TOLERANCE = range(5)
#: A lead that stands for an option not on offer, and whose square is finite.
FAR = 1e150
LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)

type Terms = tuple[Lanes, Lanes, Lanes, Lanes, Lanes]
"""F's factor and exponent, the hazard's factor and exponent, and the hazard itself."""


def _fit(function: Callable[[np.ndarray], np.ndarray], degree: int) -> tuple[float, ...]:
    """Interpolate on (-1, 1), and return coefficients from the highest power down."""
    return tuple(Chebyshev.interpolate(function, degree).convert(kind=Polynomial).coef[::-1])


# With r = 1 / (a + PIVOT), Phi(-a) exp(a^2 / 2) is r times this polynomial in 1 - 2 PIVOT r.
PIVOT = 5.0
NORMAL_TAIL = _fit(lambda u: erfcx(PIVOT * (1 + u) / (1 - u) / math.sqrt(2)) * PIVOT / (1 - u), 20)
_TAIL_EVEN, _TAIL_ODD = NORMAL_TAIL[::2], NORMAL_TAIL[1::2]
# arctan(w) / pi is w times this polynomial in 2 w^2 - 1.
_ARCTAN = _fit(lambda u: np.arctan(np.sqrt((u + 1) / 2)) / np.sqrt((u + 1) / 2) / np.pi, 16)


@inline
def normal_tail(z: Lanes) -> Lanes:
    """Return Phi(-|z|) exp(z^2 / 2)."""
    reciprocal = 1.0 / (abs(z) + PIVOT)
    u = 1.0 - 2 * PIVOT * reciprocal
    # Two short chains of multiplications overlap, where one long one would wait on itself.
    return reciprocal * (polynomial(_TAIL_EVEN, u * u) + u * polynomial(_TAIL_ODD, u * u))


@inline
def normal(z: Lanes) -> Terms:
    tail, exponent = normal_tail(z), -0.5 * z * z
    bell, left = exp(exponent), z < 0.0
    cdf = where(left, tail, 1.0 - tail * bell)
    factor = (1 / math.sqrt(2 * math.pi)) / cdf
    hazard = where(left, factor, factor * bell)
    return cdf, where(left, exponent, 0.0), factor, where(left, 0.0, exponent), hazard


@nonallocating
def normal_log_cdf(z: Lanes) -> Lanes:
    cdf, exponent, _, _, _ = normal(z)
    return log(cdf) + exponent


@inline
def named(family: int, z: Lanes) -> Terms:
    """Evaluate one of the noises that have a formula, at values above its lower bound."""
    zero, one, left = repeat(0.0), repeat(1.0), z < 0.0
    if family == NORMAL:
        return normal(z)
    if family == UNIFORM:
        cdf, inside = minimum(maximum(z, 1e-100), one), z < 1.0
        factor = 1.0 / cdf
        return cdf, zero, factor, where(inside, zero, -np.inf), where(inside, factor, zero)
    if family == CAUCHY:
        near = abs(z) < 1.0
        ratio = where(near, abs(z), 1.0 / abs(z))
        angle = ratio * polynomial(_ARCTAN, 2.0 * ratio * ratio - 1.0)
        tail = where(near, 0.5 - angle, angle)
        cdf = where(left, tail, 1.0 - tail)
        hazard = (1 / math.pi) / (cdf + cdf * z * z)
        return cdf, zero, hazard, zero, hazard
    exponent = minimum(-z, 600.0) if family == GUMBEL else -abs(z)
    decay = exp(exponent)
    if family == GUMBEL:
        return one, -decay, one, exponent, decay
    if family == EXPONENTIAL:
        cdf = where(z < 1e-4, maximum(z, 1e-100) * (1.0 - z * (0.5 - z * (1 / 6))), 1.0 - decay)
        factor = 1.0 / cdf
        return cdf, zero, factor, exponent, factor * decay
    if family == LOGISTIC:
        cdf = factor = 1.0 / (1.0 + decay)
    else:
        cdf = where(left, 0.5, 1.0 - 0.5 * decay)
        factor = 0.5 / cdf
    return cdf, minimum(z, zero), factor, minimum(-z, zero), where(left, factor, factor * decay)


@inline
def keep_in_range(factor: Lanes, exponent: Lanes) -> tuple[Lanes, Lanes]:
    """Move a running product's factor into its exponent before it can underflow."""
    if any_of(factor < 1e-100):
        return repeat(1.0), exponent + log(factor)
    return factor, exponent
