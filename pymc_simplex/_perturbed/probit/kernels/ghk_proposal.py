"""The proposal with which `ghk.py` samples the remainder of `site_errors.py`, and its derivatives.

GHK draws each variable within its bound, given the earlier ones. Here it also looks ahead, through
the later variables' sites, so that it draws where the probability lies, in the tails too. The sites
keep only a part of their precision. With all of it the proposal would have thinner tails than its
target, and the weights could have an infinite variance.

With the rest of the precision, D, taken out, y has the covariance C = (Q^-1 - D)^-1. Write that as
y = U v, with U lower triangular, ones on its diagonal, and independent innovations v.
"""

from typing import NamedTuple

import numpy as np

from pymc_simplex._compile.elementary import log
from pymc_simplex._compile.jit import inline, nonallocating, subroutine
from pymc_simplex._compile.lanes import load, maximum, repeat, sqrt, store
from pymc_simplex._perturbed.kernels.scratch import new_lanes
from pymc_simplex._perturbed.probit.kernels.lane_matrices import (
    add,
    multiply_transposed,
    new_matrix,
)
from pymc_simplex._perturbed.probit.kernels.site_errors import SiteErrors, Slopes, along_shift

# The part of its precision that a site keeps.
_KEPT = 0.3
#: The parameters are one list. It starts with the log of a constant factor of the weights.
LOG_FACTOR = 0
#: Then each variable has these, from `start_of` on. The scale is its innovation's without its own
#: site, and the loadings are its row of U.
SCALE, BOUND, LINEAR, PRECISION, LOADINGS = range(5)


class Proposal(NamedTuple):
    """A proposal in each lane."""

    parameters: np.ndarray
    parameter_slopes: np.ndarray
    #: C, and the variances of its innovations.
    covariance: np.ndarray
    variances: np.ndarray


@inline
def start_of(i: int) -> int:
    """Count the parameters that come before those of variable i."""
    return 1 + LOADINGS * i + i * (i - 1) // 2


@subroutine
def new_proposal(size: int) -> Proposal:
    count = start_of(size)
    return Proposal(new_lanes(count), new_lanes(count), new_matrix(size), new_lanes(size))


@nonallocating
def propose(errors: SiteErrors, size: int, proposal: Proposal, matrices: np.ndarray) -> None:
    """Write the parameters, and clear their slopes. `matrices` is scratch for one."""
    parameters, slopes, covariance, variances = proposal
    column, log_factor = matrices[0, 0], repeat(0.0)
    for i in range(size):
        for j in range(size):
            store(covariance, (i, j, 0), load(errors.correlation, (i, j, 0)) + 1.0 * (i == j))
    for i in range(size):
        removed = (1 - _KEPT) * load(errors.site_share, (i, 0))
        growth = 1.0 / (1.0 - removed * load(covariance, (i, i, 0)))
        log_factor += load(errors.log_scale, (i, 0)) + 0.5 * log(growth)
        for j in range(size):
            store(column, (j, 0), load(covariance, (i, j, 0)))
        for j in range(size):
            scaled = removed * growth * load(column, (j, 0))
            for k in range(size):
                add(covariance, (j, k, 0), scaled * load(column, (k, 0)))
    for i in range(size):
        own = start_of(i)
        for j in range(i + 1):
            rest = load(covariance, (i, j, 0))
            for k in range(j):
                both = load(parameters, (own + LOADINGS + k, 0)) * load(variances, (k, 0))
                rest -= both * load(parameters, (start_of(j) + LOADINGS + k, 0))
            if j < i:
                store(parameters, (own + LOADINGS + j, 0), rest / load(variances, (j, 0)))
            else:
                store(variances, (i, 0), maximum(rest, 1e-13))
        precision = _KEPT * load(errors.site_share, (i, 0))
        growth = 1.0 / maximum(1.0 - precision * load(variances, (i, 0)), 1e-6)
        log_factor += 0.5 * log(growth)
        store(parameters, (own + SCALE, 0), sqrt(load(variances, (i, 0)) * growth))
        store(parameters, (own + BOUND, 0), load(errors.bound, (i, 0)))
        store(parameters, (own + LINEAR, 0), load(errors.linear, (i, 0)))
        store(parameters, (own + PRECISION, 0), precision)
    store(parameters, (LOG_FACTOR, 0), log_factor)
    for at in range(start_of(size)):
        store(slopes, (at, 0), repeat(0.0))


@inline
def _undo_factoring(
    proposal: Proposal, size: int, of_variances: np.ndarray, of_covariance: np.ndarray
) -> None:
    """Turn the slopes in the scales and the loadings into slopes in C and in the precisions."""
    parameters, slopes, _, variances = proposal
    of_log_factor = load(slopes, (LOG_FACTOR, 0))
    for i in range(size):
        own = start_of(i)
        scale, variance = load(parameters, (own + SCALE, 0)), load(variances, (i, 0))
        of_log_scale, growth = load(slopes, (own + SCALE, 0)) * scale, scale * scale / variance
        add(slopes, (own + PRECISION, 0), 0.5 * scale * scale * (of_log_scale + of_log_factor))
        of_variance = of_log_scale / variance
        of_variance += of_log_factor * load(parameters, (own + PRECISION, 0))
        store(of_variances, (i, 0), 0.5 * growth * of_variance)
    for i in range(size - 1, -1, -1):
        own = start_of(i) + LOADINGS
        for j in range(i, -1, -1):
            other = start_of(j) + LOADINGS
            if j < i:
                of_rest = load(slopes, (own + j, 0)) / load(variances, (j, 0))
                add(of_variances, (j, 0), -of_rest * load(parameters, (own + j, 0)))
            else:
                of_rest = load(of_variances, (i, 0))
            store(of_covariance, (i, j, 0), of_rest * (0.5 if j < i else 1.0))
            store(of_covariance, (j, i, 0), load(of_covariance, (i, j, 0)))
            for k in range(j):
                mine, theirs = load(parameters, (own + k, 0)), load(parameters, (other + k, 0))
                add(slopes, (own + k, 0), -of_rest * load(variances, (k, 0)) * theirs)
                add(slopes, (other + k, 0), -of_rest * load(variances, (k, 0)) * mine)
                add(of_variances, (k, 0), -of_rest * mine * theirs)


@nonallocating
def pull_back(
    errors: SiteErrors, size: int, proposal: Proposal, slopes: Slopes, matrices: np.ndarray
) -> None:
    """Add the parameters' slopes to `slopes`, using them up. `matrices` is scratch for three.

    With G the slope in C and f that in the log factor, let H = C G C + f C / 2. Its diagonal is
    the slope in D, and the slope in Q is G + D C G + G C D + D H D, off the diagonal.
    """
    covariance, parameter_slopes = proposal.covariance, proposal.parameter_slopes
    of_covariance, product, sandwich = matrices[0], matrices[1], matrices[2]
    _undo_factoring(proposal, size, matrices[1, 0], of_covariance)
    multiply_transposed(covariance, of_covariance, size, product)
    multiply_transposed(product, covariance, size, sandwich)
    of_log_factor = load(parameter_slopes, (LOG_FACTOR, 0))
    for i in range(size):
        removed = (1 - _KEPT) * load(errors.site_share, (i, 0))
        for j in range(size):
            add(sandwich, (i, j, 0), 0.5 * of_log_factor * load(covariance, (i, j, 0)))
            entry = load(sandwich, (i, j, 0)) * (1 - _KEPT) * load(errors.site_share, (j, 0))
            entry = load(of_covariance, (i, j, 0)) + removed * (
                2.0 * load(product, (i, j, 0)) + entry
            )
            add(slopes.correlation, (i, j, 0), entry)
        own = start_of(i)
        of_site_share = (1 - _KEPT) * load(sandwich, (i, i, 0))
        of_site_share += _KEPT * load(parameter_slopes, (own + PRECISION, 0))
        of_bound = load(parameter_slopes, (own + BOUND, 0))
        of_linear = load(parameter_slopes, (own + LINEAR, 0))
        of_shift = along_shift(errors, i, of_bound, of_log_factor, of_linear, of_site_share)
        add(slopes.shift, (i, 0), of_shift)
