"""The remainder of `site_errors.py` as a series: every pair exactly, and then two kinds of cycle.

The remainder is a sum over graphs that join the variables. A vertex with n edges counts as its
variable's nth cumulant, and an edge as a correlation. All graphs on two variables add up to a
bivariate normal probability. The leading graphs on more are the triangles and the squares

    sum of k3_i k3_j k4_k Q_ij Q_jk^2 Q_ki^2 / 8,
    sum of k3_i k3_j k3_k k3_l Q_ij Q_jk^2 Q_kl Q_li^2 / 16.
"""

import numpy as np

from pymc_simplex._compile.elementary import exp, log
from pymc_simplex._compile.jit import inline, nonallocating
from pymc_simplex._compile.lanes import (
    Lanes,
    Mask,
    load,
    maximum,
    minimum,
    repeat,
    sqrt,
    store,
    where,
)
from pymc_simplex._perturbed.noise.kernels.formulas import LOG_ROOT_TWO_PI, normal
from pymc_simplex._perturbed.probit.kernels.bivariate import quick_bivariate_log_cdf
from pymc_simplex._perturbed.probit.kernels.lane_matrices import add, multiply_transposed
from pymc_simplex._perturbed.probit.kernels.site_errors import SiteErrors, Slopes, along_shift

# The graphs that are left out take back about a third of the cycles, as measured on simulated rows.
_DAMPING = 2 / 3
_TRIANGLE, _SQUARE = _DAMPING / 8, _DAMPING / 16


@nonallocating
def _edge_slope(own: Lanes, given: Lanes, log_p: Lanes) -> Lanes:
    """Return phi(own) Phi(given) / p, the derivative of a bivariate log CDF in one bound."""
    cdf, exponent, _, _, _ = normal(given)
    return cdf * exp(minimum(exponent - 0.5 * own * own - LOG_ROOT_TWO_PI - log_p, 100.0))


@inline
def _pair(errors: SiteErrors, i: int, j: int, q: Lanes, slopes: Slopes) -> Lanes:
    """Return log E[e(y_i) e(y_j)] for the correlation q, and add its derivatives.

    Without both sites, the pair has the covariance C = [[a, q], [q, b]] / determinant and the mean
    -C linear. What is left is a normal integral over a quadrant.
    """
    site_i, site_j = load(errors.site_share, (i, 0)), load(errors.site_share, (j, 0))
    cavity_i, cavity_j = load(errors.cavity_share, (i, 0)), load(errors.cavity_share, (j, 0))
    linear_i, linear_j = load(errors.linear, (i, 0)), load(errors.linear, (j, 0))
    a, b = cavity_j + site_j * q * q, cavity_i + site_i * q * q
    inverse = 1.0 / maximum(cavity_i * cavity_j - site_i * site_j * q * q, 1e-14)
    mean_i, mean_j = (
        -(a * linear_i + q * linear_j) * inverse,
        -(b * linear_j + q * linear_i) * inverse,
    )
    sharpness_i, sharpness_j = 1.0 / sqrt(a * inverse), 1.0 / sqrt(b * inverse)
    h = (mean_i + load(errors.bound, (i, 0))) * sharpness_i
    k = (mean_j + load(errors.bound, (j, 0))) * sharpness_j
    r_per_q = inverse * sharpness_i * sharpness_j
    r = minimum(maximum(q * r_per_q, 1e-14 - 1), 1 - 1e-14)
    log_p = quick_bivariate_log_cdf(h, k, r)

    steepness = 1.0 / sqrt(1.0 - r * r)
    k_given_h = (k - r * h) * steepness
    of_h = _edge_slope(h, k_given_h, log_p)
    of_k = _edge_slope(k, (h - r * k) * steepness, log_p)
    log_corner = -0.5 * (h * h + k_given_h * k_given_h) - 2 * LOG_ROOT_TWO_PI
    of_r = steepness * exp(minimum(log_corner - log_p, 100.0))

    of_mean_i, of_mean_j = of_h * sharpness_i - 0.5 * linear_i, of_k * sharpness_j - 0.5 * linear_j
    of_a = (
        -(0.5 * (of_h * h + of_r * r) * sharpness_i * sharpness_i + of_mean_i * linear_i) * inverse
    )
    of_b = (
        -(0.5 * (of_k * k + of_r * r) * sharpness_j * sharpness_j + of_mean_j * linear_j) * inverse
    )
    of_determinant = 0.5 * (of_h * h + of_k * k - 1.0) - of_mean_i * mean_i - of_mean_j * mean_j
    of_determinant *= inverse
    of_q = of_r * r_per_q - (of_mean_i * linear_j + of_mean_j * linear_i) * inverse
    of_q += 2.0 * q * (of_a * site_j + of_b * site_i - of_determinant * site_i * site_j)
    add(slopes.correlation, (i, j, 0), of_q)
    of_linear = -0.5 * mean_i - (of_mean_i * a + of_mean_j * q) * inverse
    of_site = of_b * (q * q - 1.0) - of_determinant * a
    of_shift = along_shift(errors, i, of_h * sharpness_i, repeat(1.0), of_linear, of_site)
    add(slopes.shift, (i, 0), of_shift)
    of_linear = -0.5 * mean_j - (of_mean_j * b + of_mean_i * q) * inverse
    of_site = of_a * (q * q - 1.0) - of_determinant * b
    of_shift = along_shift(errors, j, of_k * sharpness_j, repeat(1.0), of_linear, of_site)
    add(slopes.shift, (j, 0), of_shift)

    log_scale = load(errors.log_scale, (i, 0)) + load(errors.log_scale, (j, 0))
    return log_p + log_scale + 0.5 * (log(inverse) - linear_i * mean_i - linear_j * mean_j)


@inline
def _cycles(errors: SiteErrors, size: int, slopes: Slopes, matrices: np.ndarray) -> Lanes:
    """Return the triangles and the squares, and write their derivatives."""
    cumulants = errors.cumulants
    singles, doubles, paths = matrices[0], matrices[1], matrices[2]
    for i in range(size):
        for j in range(size):
            q = load(errors.correlation, (i, j, 0))
            store(singles, (i, j, 0), load(cumulants, (i, 3, 0)) * q * load(cumulants, (j, 3, 0)))
            store(doubles, (i, j, 0), q * q)
    multiply_transposed(singles, doubles, size, paths)

    cycles = repeat(0.0)
    for i in range(size):
        skewness, kurtosis = load(cumulants, (i, 3, 0)), load(cumulants, (i, 4, 0))
        of_skewness = of_kurtosis = repeat(0.0)
        for j in range(size):
            single, double = load(singles, (i, j, 0)), load(doubles, (i, j, 0))
            path = load(paths, (j, i, 0))
            # A square that goes to and fro between two variables is part of their pair already.
            folded = single * double
            cycles += _TRIANGLE * path * kurtosis * double
            cycles += _SQUARE * (path * load(paths, (i, j, 0)) - folded * folded)
            of_kurtosis += _TRIANGLE * path * double
            of_single = -2 * _SQUARE * folded * double
            of_double = _TRIANGLE * path * kurtosis - 2 * _SQUARE * folded * single
            for k in range(size):
                double_ik = load(doubles, (i, k, 0))
                of_path = _TRIANGLE * load(cumulants, (k, 4, 0)) * double_ik
                of_path += 2 * _SQUARE * load(paths, (k, i, 0))
                of_single += of_path * load(doubles, (j, k, 0))
                of_path = _TRIANGLE * kurtosis * double_ik + 2 * _SQUARE * load(paths, (i, k, 0))
                of_double += of_path * load(singles, (j, k, 0))
            q, other = load(errors.correlation, (i, j, 0)), load(cumulants, (j, 3, 0))
            store(slopes.correlation, (i, j, 0), of_single * skewness * other + 2.0 * q * of_double)
            # The triangles and the squares are both symmetric in a single edge's two ends.
            of_skewness += 2.0 * of_single * q * other
        of_shift = of_skewness * (kurtosis - 1.5 * skewness * skewness)
        of_shift += of_kurtosis * (load(cumulants, (i, 5, 0)) - 2.0 * skewness * kurtosis)
        store(slopes.shift, (i, 0), of_shift)
    return cycles


@nonallocating
def sum_series(
    errors: SiteErrors, size: int, is_wanted: Mask, slopes: Slopes, matrices: np.ndarray
) -> Lanes:
    """Return the series and write its derivatives. `matrices` is scratch for three."""
    series = _cycles(errors, size, slopes, matrices)
    for i in range(size):
        for j in range(i):
            # A lane that is not wanted could send all the others to the slow bivariate rule.
            q = where(is_wanted, load(errors.correlation, (i, j, 0)), 0.0)
            series += _pair(errors, i, j, q, slopes)
    return series
