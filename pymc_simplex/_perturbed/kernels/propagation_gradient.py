"""The exact gradient of `expectation_propagation.log_probability`.

EP's own estimate is stationary in the sites, so its gradient is explicit. The correction is not,
and the sites' response is found by sweeping the adjoint equations as EP swept the sites.

All of it is in the standardised variables y, with correlations Q. Suppose that the log of cavity i
gains `a y + c (y^2 - 1) / 2`. With skewness k3 and excess kurtosis k4, its site then gains the
same two terms with coefficients `c k3 / 2` and `a k3 + c k4 / 2`. Those reach cavity j multiplied
by Q_ij and by Q_ij^2.
"""

from typing import NamedTuple

import numpy as np

from pymc_simplex._compile.jit import inline, nonallocating, subroutine
from pymc_simplex._compile.lanes import WIDTH, any_of, load, minimum, repeat, sqrt, store
from pymc_simplex._perturbed.kernels.cumulant_correction import Series
from pymc_simplex._perturbed.kernels.expectation_propagation import (
    MOST_SWEEPS,
    TOLERANCE,
    Propagation,
    prior_pull,
)
from pymc_simplex._perturbed.kernels.lane_matrices import multiply_transposed
from pymc_simplex._perturbed.kernels.scratch import new_lanes
from pymc_simplex._perturbed.kernels.truncated_normal import HIGHEST, UNFELT


class Gradient(NamedTuple):
    """Derivatives of the log-probability. The first two are the results."""

    prior_mean: np.ndarray
    prior_covariance: np.ndarray
    #: In each cavity's `a` and `c`: before the sites respond, and after.
    direct_linear: np.ndarray
    direct_quadratic: np.ndarray
    linear: np.ndarray
    quadratic: np.ndarray
    #: In the covariance of y.
    covariance: np.ndarray
    #: Entry [i, j] is how far the mean of y_j follows the prior mean of y_i, if the sites stay.
    response: np.ndarray
    product: np.ndarray


@subroutine
def new_gradient(size: int) -> Gradient:
    square = (size, size, WIDTH)
    return Gradient(
        new_lanes(size),
        new_lanes(size * size).reshape(square),
        new_lanes(size),
        new_lanes(size),
        new_lanes(size),
        new_lanes(size),
        new_lanes(size * size).reshape(square),
        new_lanes(size * size).reshape(square),
        new_lanes(size * size).reshape(square),
    )


@inline
def _direct_effects(work: Propagation, size: int, gradient: Gradient) -> None:
    """Find the correction's derivatives in the covariance of y, and in each cavity alone."""
    series = work.series
    for i in range(size):
        diagonal = repeat(0.0)
        for j in range(size):
            slope = load(series.correlation_slopes, (i, j, 0))
            slope = 0.5 * (slope + load(series.correlation_slopes, (j, i, 0)))
            store(gradient.covariance, (i, j, 0), slope)
            diagonal -= slope * load(series.powers, (1, i, j, 0))
        store(gradient.covariance, (i, i, 0), diagonal)
    multiply_transposed(series.powers[1], gradient.covariance, size, gradient.product)
    for i in range(size):
        # Entry [i, i] of Q G Q. The unit diagonal of Q cancels against the diagonal of G.
        of_site = -load(gradient.covariance, (i, i, 0))
        for j in range(size):
            of_site += load(gradient.product, (i, j, 0)) * load(series.powers, (1, i, j, 0))
        skewness, kurtosis = load(series.cumulants, (i, 3, 0)), load(series.cumulants, (i, 4, 0))
        of_score = repeat(0.0)
        for n in range(3, HIGHEST):
            change = load(series.cumulants, (i, n + 1, 0))
            change -= 0.5 * n * skewness * load(series.cumulants, (i, n, 0))
            of_score += change * load(series.cumulant_slopes, (i, n, 0))
        score = minimum(load(work.cavity_score, (i, 0)), UNFELT)
        narrowing = 0.5 * score / sqrt(load(work.variance_left, (i, 0)))
        narrowing -= load(series.cumulants, (i, 1, 0))
        store(gradient.direct_linear, (i, 0), of_score + skewness * of_site)
        store(gradient.direct_quadratic, (i, 0), of_score * narrowing + 0.5 * kurtosis * of_site)


@inline
def _sweep_adjoint(series: Series, size: int, gradient: Gradient) -> None:
    for i in range(size):
        store(gradient.linear, (i, 0), repeat(0.0))
        store(gradient.quadratic, (i, 0), repeat(0.0))
    for _ in range(MOST_SWEEPS):
        moved = repeat(0.0)
        for i in range(size - 1, -1, -1):
            site_linear = site_quadratic = repeat(0.0)
            for j in range(size):
                correlation = load(series.powers, (1, i, j, 0))
                site_linear += correlation * load(gradient.linear, (j, 0))
                site_quadratic += correlation * correlation * load(gradient.quadratic, (j, 0))
            skewness, kurtosis = (
                load(series.cumulants, (i, 3, 0)),
                load(series.cumulants, (i, 4, 0)),
            )
            linear = load(gradient.direct_linear, (i, 0)) + skewness * site_quadratic
            quadratic = load(gradient.direct_quadratic, (i, 0))
            quadratic += 0.5 * (skewness * site_linear + kurtosis * site_quadratic)
            moved += abs(linear - load(gradient.linear, (i, 0)))
            moved += abs(quadratic - load(gradient.quadratic, (i, 0)))
            store(gradient.linear, (i, 0), linear)
            store(gradient.quadratic, (i, 0), quadratic)
        if not any_of(moved > TOLERANCE):
            break


@nonallocating
def differentiate(work: Propagation, size: int, gradient: Gradient) -> None:
    """Write the derivatives of the log-probability that `work` has just found."""
    _direct_effects(work, size, gradient)
    _sweep_adjoint(work.series, size, gradient)
    response, result = gradient.response, gradient.prior_covariance
    for i in range(size):
        diagonal = load(gradient.covariance, (i, i, 0)) + load(gradient.quadratic, (i, 0))
        store(gradient.covariance, (i, i, 0), diagonal)
        left, of_mean = load(work.variance_left, (i, 0)), repeat(0.0)
        for j in range(size):
            entry = left if i == j else (left - 1.0) * load(work.series.powers, (1, i, j, 0))
            store(response, (i, j, 0), entry)
            of_mean += entry * load(gradient.linear, (j, 0))
        store(gradient.prior_mean, (i, 0), of_mean * load(work.sharpness, (i, 0)))
    multiply_transposed(response, gradient.covariance, size, gradient.product)
    multiply_transposed(gradient.product, response, size, result)
    for i in range(size):
        pull, extra = prior_pull(work, i), load(gradient.prior_mean, (i, 0))
        for j in range(size):
            entry = 0.5 * load(response, (i, j, 0)) * (load(work.variance_left, (j, 0)) - 1.0)
            entry += load(result, (i, j, 0))
            entry *= load(work.sharpness, (i, 0)) * load(work.sharpness, (j, 0))
            entry += 0.5 * (pull + extra) * prior_pull(work, j)
            store(result, (i, j, 0), entry + 0.5 * pull * load(gradient.prior_mean, (j, 0)))
    for i in range(size):
        store(gradient.prior_mean, (i, 0), load(gradient.prior_mean, (i, 0)) + prior_pull(work, i))
