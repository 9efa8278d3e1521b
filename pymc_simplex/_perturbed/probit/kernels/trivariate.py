"""The trivariate normal CDF and its gradient by one short integral, where that is accurate.

Let the correlations grow from zero as t R, for t from 0 to 1. By Plackett's (1954) identity,

    Phi3(b; R) = Phi(b_1) Phi(b_2) Phi(b_3)
                 + sum over pairs of R_ij * integral of phi2(b_i, b_j; t R_ij) Phi(u_k(t)) dt,

where u_k is the third bound in units of its distribution given the pair. Everything but the bounds
is worked out once for each matrix. The nodes at t = 0 and t = 1 give the first term and the
derivatives in R.
"""

import math

import numpy as np

from pymc_simplex._compile.elementary import exp
from pymc_simplex._compile.jit import nonallocating
from pymc_simplex._compile.lanes import WIDTH, load, repeat, sqrt, store, where
from pymc_simplex._perturbed.kernels.gauss_rule import (
    CLOSED_NODES,
    RULE,
    integral,
    likely_error,
    roughness_of,
)
from pymc_simplex._perturbed.noise.kernels.formulas import normal_tail

#: What a path keeps at the nodes, for each panel and for the pair without option k.
(
    _STEP,
    _CORRELATION,
    _PAIR_PRECISION,
    _PAIR_PEAK,
    _OWN_WEIGHT,
    _FIRST_WEIGHT,
    _SECOND_WEIGHT,
) = range(7)
_MOST_PANELS = 4
PATH_SHAPE = (_MOST_PANELS, 3, 7, WIDTH)
# The greatest length of a panel, in the log of the smallest eigenvalue.
_PANEL = 5.5
# A smaller determinant has lost too many digits, so its matrix gets a path with no panels.
_LEAST_DETERMINANT = 1e-7
# What is kept of the last panel read, for each pair.
_CDF, _DENSITY, _RATE = range(3)
READINGS_SHAPE = (3, 3, WIDTH)


@nonallocating
def lay_path(correlation: np.ndarray, path: np.ndarray) -> int:
    """Fill `path` for a positive definite 3 x 3 correlation matrix, and count its panels.

    The integrand is singular where t R is, just past t = 1. So the nodes are spaced evenly in the
    logarithm of the smallest eigenvalue.
    """
    squares = correlation[0, 1] ** 2 + correlation[0, 2] ** 2 + correlation[1, 2] ** 2
    product = 2 * correlation[0, 1] * correlation[0, 2] * correlation[1, 2]
    if not 1 - squares + product > _LEAST_DETERMINANT:
        return 0
    # This is within a factor of three of the smallest eigenvalue, and below it.
    smallest = (1 - squares + product) / (3 - squares)
    panels = min(math.ceil(-math.log(smallest) / _PANEL), _MOST_PANELS)
    length = -math.log(smallest) / panels
    for panel in range(panels):
        eigenvalue = exp(-length * (panel + load(RULE, (CLOSED_NODES, 0))))
        t = (1.0 - eigenvalue) * (1 / (1 - smallest))
        determinant = 1.0 + t * t * (product * t - squares)
        for k in range(3):
            i, j = (k + 1) % 3, (k + 2) % 3
            pair, first, second = (
                t * correlation[i, j],
                t * correlation[i, k],
                t * correlation[j, k],
            )
            precision = 1.0 / (1.0 - pair * pair)
            own = 1.0 / sqrt(determinant * precision)
            step = eigenvalue * (correlation[i, j] * length / (1 - smallest))
            store(path, (panel, k, _STEP, 0), step)
            store(path, (panel, k, _CORRELATION, 0), pair)
            store(path, (panel, k, _PAIR_PRECISION, 0), precision)
            store(path, (panel, k, _PAIR_PEAK, 0), sqrt(precision) * (0.5 / math.pi))
            store(path, (panel, k, _OWN_WEIGHT, 0), own)
            store(path, (panel, k, _FIRST_WEIGHT, 0), (pair * second - first) * precision * own)
            store(path, (panel, k, _SECOND_WEIGHT, 0), (pair * first - second) * precision * own)
    return panels


@nonallocating
def follow_path(
    bounds: np.ndarray,
    path: np.ndarray,
    panels: int,
    readings: np.ndarray,
    bound_slopes: np.ndarray,
    pair_slopes: np.ndarray,
) -> float:
    """Return the log CDF and write its derivatives, or return NaN if too few digits are left.

    `pair_slopes[k]` is the derivative in the correlation of the pair without k.
    """
    probability = size = error = 0.0
    # The sums trade places after each pair, so that these names always follow k, i and j.
    of_own = of_first = of_second = repeat(0.0)
    for panel in range(panels):
        terms = sizes = repeat(0.0)
        for k in range(3):
            own, first, second = bounds[k], bounds[(k + 1) % 3], bounds[(k + 2) % 3]
            pair = load(path, (panel, k, _CORRELATION, 0))
            precision = load(path, (panel, k, _PAIR_PRECISION, 0))
            first_slope = (pair * second - first) * precision
            second_slope = (pair * first - second) * precision
            pair_density = exp(0.5 * (first * first_slope + second * second_slope))
            pair_density *= load(path, (panel, k, _PAIR_PEAK, 0))
            own_weight = load(path, (panel, k, _OWN_WEIGHT, 0))
            first_weight = load(path, (panel, k, _FIRST_WEIGHT, 0))
            second_weight = load(path, (panel, k, _SECOND_WEIGHT, 0))
            u = own * own_weight + first * first_weight + second * second_weight
            bell = exp(-0.5 * u * u)
            tail, density = normal_tail(u) * bell, bell * (1 / math.sqrt(2 * math.pi))
            cdf = where(u < 0.0, tail, 1.0 - tail)
            store(readings, (k, _CDF, 0), cdf)
            store(readings, (k, _DENSITY, 0), density)
            store(readings, (k, _RATE, 0), pair_density * cdf)
            pair_density *= load(path, (panel, k, _STEP, 0))
            term, edge = pair_density * cdf, pair_density * density
            terms += term
            sizes += abs(term)
            of_own, of_first, of_second = (
                of_first + term * first_slope + edge * first_weight,
                of_second + term * second_slope + edge * second_weight,
                of_own + edge * own_weight,
            )
        if panel == 0:
            probability = size = readings[0, _CDF, 0] * readings[1, _CDF, 0] * readings[2, _CDF, 0]
            for k in range(3):
                others = readings[(k + 1) % 3, _CDF, 0] * readings[(k + 2) % 3, _CDF, 0]
                bound_slopes[k] = readings[k, _DENSITY, 0] * others
        probability += integral(terms)
        panel_size = integral(sizes)
        size += panel_size
        error += likely_error(roughness_of(terms), panel_size, 1e-5)
    if not error + 1e-14 * size + 1e-280 < 3e-10 * probability:
        return np.nan
    reciprocal = 1 / probability
    bound_slopes[0] += integral(of_own)
    bound_slopes[1] += integral(of_first)
    bound_slopes[2] += integral(of_second)
    for k in range(3):
        bound_slopes[k] *= reciprocal
        pair_slopes[k] = readings[k, _RATE, WIDTH - 1] * reciprocal
    return math.log(probability)
