"""The exact gradient of `expectation_propagation.log_probability`.

EP's own estimate is stationary in the sites, so its gradient is explicit. The remainder is not,
and the sites' response is found by sweeping the adjoint equations as EP swept the sites.

All of it is in the standardised variables y, with correlations Q. Suppose that the log of cavity i
gains `a y + c (y^2 - 1) / 2`. With skewness k3 and excess kurtosis k4, its site then gains the
same two terms with coefficients `c k3 / 2` and `a k3 + c k4 / 2`. Those reach cavity j multiplied
by Q_ij and by Q_ij^2.
"""

from typing import NamedTuple

import numpy as np

from pymc_simplex._compile.jit import inline, nonallocating, subroutine
from pymc_simplex._compile.lanes import any_of, load, repeat, sqrt, store, where
from pymc_simplex._perturbed.kernels.scratch import new_lanes
from pymc_simplex._perturbed.probit.kernels.expectation_propagation import (
    MOST_SWEEPS,
    TOLERANCE,
    Propagation,
)
from pymc_simplex._perturbed.probit.kernels.lane_matrices import multiply_transposed, new_matrix
from pymc_simplex._perturbed.probit.kernels.site_errors import SiteErrors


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
    return Gradient(
        new_lanes(size),
        new_matrix(size),
        new_lanes(size),
        new_lanes(size),
        new_lanes(size),
        new_lanes(size),
        new_matrix(size),
        new_matrix(size),
        new_matrix(size),
    )


@inline
def _direct_effects(work: Propagation, size: int, gradient: Gradient) -> None:
    """Find the remainder's derivatives in the covariance of y, and in each cavity alone."""
    errors, slopes = work.errors, work.remainder.slopes
    for i in range(size):
        diagonal = repeat(0.0)
        for j in range(size):
            slope = load(slopes.correlation, (i, j, 0))
            slope = 0.5 * (slope + load(slopes.correlation, (j, i, 0)))
            store(gradient.covariance, (i, j, 0), slope)
            diagonal -= slope * load(errors.correlation, (i, j, 0))
        store(gradient.covariance, (i, i, 0), diagonal)
    multiply_transposed(errors.correlation, gradient.covariance, size, gradient.product)
    for i in range(size):
        # Entry [i, i] of Q G Q. The unit diagonal of Q cancels against the diagonal of G.
        of_site = -load(gradient.covariance, (i, i, 0))
        for j in range(size):
            of_site += load(gradient.product, (i, j, 0)) * load(errors.correlation, (i, j, 0))
        skewness, kurtosis = load(errors.cumulants, (i, 3, 0)), load(errors.cumulants, (i, 4, 0))
        score = load(errors.score, (i, 0))
        # A score that was clipped no longer follows its cavity.
        of_shift = where(score == load(work.cavity_score, (i, 0)), load(slopes.shift, (i, 0)), 0.0)
        narrowing = 0.5 * score / sqrt(load(errors.cavity_share, (i, 0)))
        narrowing -= load(errors.bound, (i, 0))
        store(gradient.direct_linear, (i, 0), of_shift + skewness * of_site)
        store(gradient.direct_quadratic, (i, 0), of_shift * narrowing + 0.5 * kurtosis * of_site)


@inline
def _sweep_adjoint(errors: SiteErrors, size: int, gradient: Gradient) -> None:
    for i in range(size):
        store(gradient.linear, (i, 0), repeat(0.0))
        store(gradient.quadratic, (i, 0), repeat(0.0))
    for _ in range(MOST_SWEEPS):
        moved = repeat(0.0)
        for i in range(size - 1, -1, -1):
            site_linear = site_quadratic = repeat(0.0)
            for j in range(size):
                correlation = load(errors.correlation, (i, j, 0))
                site_linear += correlation * load(gradient.linear, (j, 0))
                site_quadratic += correlation * correlation * load(gradient.quadratic, (j, 0))
            skewness, kurtosis = (
                load(errors.cumulants, (i, 3, 0)),
                load(errors.cumulants, (i, 4, 0)),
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
    _sweep_adjoint(work.errors, size, gradient)
    response, result = gradient.response, gradient.prior_covariance
    for i in range(size):
        diagonal = load(gradient.covariance, (i, i, 0)) + load(gradient.quadratic, (i, 0))
        store(gradient.covariance, (i, i, 0), diagonal)
        left, of_mean = load(work.variance_left, (i, 0)), repeat(0.0)
        for j in range(size):
            entry = left if i == j else (left - 1.0) * load(work.errors.correlation, (i, j, 0))
            store(response, (i, j, 0), entry)
            of_mean += entry * load(gradient.linear, (j, 0))
        store(gradient.prior_mean, (i, 0), of_mean * load(work.sharpness, (i, 0)))
    multiply_transposed(response, gradient.covariance, size, gradient.product)
    multiply_transposed(gradient.product, response, size, result)
    for i in range(size):
        linear, extra = load(work.prior_slope, (i, 0)), load(gradient.prior_mean, (i, 0))
        for j in range(size):
            entry = 0.5 * load(response, (i, j, 0)) * (load(work.variance_left, (j, 0)) - 1.0)
            entry += load(result, (i, j, 0))
            entry *= load(work.sharpness, (i, 0)) * load(work.sharpness, (j, 0))
            entry += 0.5 * (linear + extra) * load(work.prior_slope, (j, 0))
            store(result, (i, j, 0), entry + 0.5 * linear * load(gradient.prior_mean, (j, 0)))
    for i in range(size):
        store(
            gradient.prior_mean,
            (i, 0),
            load(gradient.prior_mean, (i, 0)) + load(work.prior_slope, (i, 0)),
        )
