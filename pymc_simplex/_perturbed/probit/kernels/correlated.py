"""The log-probability of a choice under correlated normal noise, with its gradient.

A row with up to three rivals on offer is integrated exactly. One with more goes to expectation
propagation, which takes much longer to compile, and so has an entry kernel of its own.
"""

import math
from typing import NamedTuple

import numpy as np

from pymc_simplex._compile.jit import inline, kernel, nonallocating, subroutine
from pymc_simplex._compile.lanes import WIDTH, store
from pymc_simplex._perturbed.kernels.scratch import new_lanes
from pymc_simplex._perturbed.probit.kernels.differences import (
    CERTAIN,
    Choices,
    Differences,
    covariance_index,
    new_differences,
    report,
    set_up,
    write_leads,
)
from pymc_simplex._perturbed.probit.kernels.expectation_propagation import (
    PRIOR,
    log_probability,
    new_propagation,
)
from pymc_simplex._perturbed.probit.kernels.propagation_gradient import differentiate, new_gradient
from pymc_simplex._perturbed.probit.kernels.trivariate import (
    PATH_SHAPE,
    READINGS_SHAPE,
    follow_path,
    lay_path,
)
from pymc_simplex._perturbed.probit.kernels.trivariate_tails import log_cdf_in_tails

MOST_EXACT_OPTIONS, MOST_OPTIONS = 4, 20
# In the tails a slope is the exponential of a difference of logarithms, which loses its digits.
# Below this, the log-probability is a quadratic in the leads to nine digits, and is continued so.
_LOWEST = -1e11
_PATH_LINES, _READINGS_LINES = (int(np.prod(shape[:-1])) for shape in (PATH_SHAPE, READINGS_SHAPE))

type Results = tuple[np.ndarray, np.ndarray, np.ndarray]


@subroutine
def _read_choices(
    x: np.ndarray, covariance: np.ndarray, chosen: np.ndarray, with_slopes: bool
) -> Choices:
    """Find each row's rivals, and settle the rows that have none, or no valid choice."""
    rows, options = x.shape
    if len(chosen) != rows or (rows and (len(covariance) == 0 or rows % len(covariance))):
        raise ValueError("there must be one choice and one covariance for each row of logits")
    if covariance.shape[1] != options or covariance.shape[2] != options:
        raise ValueError("the covariance must have a row and a column for each option")
    if options > MOST_OPTIONS:
        raise ValueError("correlated noise is limited to 20 options")
    slopes = rows if with_slopes else 0
    x_slopes, covariance_slopes = np.zeros((slopes, options)), np.zeros((slopes, options, options))
    bits, counts, log_p = np.zeros(rows, np.intp), np.zeros(rows, np.intp), np.full(rows, -np.inf)
    for row in range(rows):
        choice, is_valid, row_bits, count = chosen[row], True, 0, 0
        for j in range(options):
            is_valid &= x[row, j] < np.inf
            is_rival = j != choice and x[row, j] > -np.inf
            row_bits, count = row_bits + is_rival * (1 << j), count + is_rival
        if not is_valid:
            log_p[row] = np.nan
        elif 0 <= choice < options and x[row, choice] > -np.inf:
            bits[row], counts[row], log_p[row] = row_bits, count, -np.inf if count else 0.0
    return Choices(x, covariance, chosen, bits, counts, log_p, x_slopes, covariance_slopes)


@inline
def _queue_rows(choices: Choices, count: int, queue: np.ndarray) -> int:
    """List the rows with this many rivals by their chosen option, to share their differences."""
    queued = 0
    for choice in range(choices.x.shape[1]):
        for row in range(len(choices.x)):
            # Writing first and counting afterwards spares a branch that can't be predicted.
            queue[queued] = row
            queued += (choices.rival_count[row] == count) & (choices.chosen[row] == choice)
    return queued


class _Scratch(NamedTuple):
    """What the rows with up to three rivals need."""

    queue: np.ndarray
    path: np.ndarray
    readings: np.ndarray
    leads: np.ndarray
    lead_slopes: np.ndarray
    pair_slopes: np.ndarray
    slopes: np.ndarray


@subroutine
def _integrate_small_rows(choices: Choices) -> None:
    """Settle the rows with one to three rivals."""
    scratch = _Scratch(
        np.empty(len(choices.x) + 1, np.intp),
        new_lanes(_PATH_LINES).reshape(PATH_SHAPE),
        new_lanes(_READINGS_LINES).reshape(READINGS_SHAPE),
        np.empty(3),
        np.empty(3),
        np.empty(3),
        np.empty((3, 3)),
    )
    _integrate_with(choices, new_differences(3), scratch)


@inline
def _integrate_in_tails(
    correlation: np.ndarray, count: int, scratch: _Scratch
) -> tuple[float, float]:
    """Return the log-probability, and the factor by which the leads had to be shrunk for it."""
    leads, shrinkage = scratch.leads, 1.0
    for _ in range(5):
        log_p = log_cdf_in_tails(
            leads, correlation, count < 3, scratch.lead_slopes, scratch.pair_slopes
        )
        if _LOWEST < log_p < np.inf:
            break
        factor = math.sqrt(2 * log_p / _LOWEST) if math.isfinite(log_p) else 1e3
        shrinkage *= factor
        for a in range(count):
            leads[a] /= factor
    return log_p, shrinkage


@nonallocating
def _integrate_with(choices: Choices, differences: Differences, scratch: _Scratch) -> None:
    """Pad a row that has fewer than three rivals with hopeless ones, and integrate it."""
    queue, path, readings, leads, lead_slopes, pair_slopes, slopes = scratch
    correlation, laid_for, panels, is_valid = differences.correlation, (-1, -1, -1), 0, False
    for count in range(1, min(MOST_EXACT_OPTIONS, choices.x.shape[1])):
        for row in queue[: _queue_rows(choices, count, queue)]:
            choice = choices.chosen[row]
            which, bits = covariance_index(choices, row), choices.rival_bits[row]
            if (which, choice, bits) != laid_for:
                for a in range(3):
                    leads[a] = CERTAIN
                    for b in range(3):
                        correlation[a, b] = a == b
                is_valid = set_up(choices.covariance[which], choice, bits, differences)
                laid_for = which, choice, bits
                panels = lay_path(correlation, path) if is_valid else 0
            if not is_valid:
                continue
            shrinkage = write_leads(choices, row, differences, leads)
            log_p = follow_path(leads, path, panels, readings, lead_slopes, pair_slopes)
            if np.isnan(log_p):
                log_p, further = _integrate_in_tails(correlation, count, scratch)
                shrinkage *= further
            for k in range(3):
                i, j = (k + 1) % 3, (k + 2) % 3
                slopes[i, j] = slopes[j, i] = 0.5 * pair_slopes[k]
                # Scaling a variable and its bound together changes nothing.
                shared = correlation[k, i] * pair_slopes[j] + correlation[k, j] * pair_slopes[i]
                slopes[k, k] = -0.5 * (leads[k] * lead_slopes[k] + shared)
            report(
                choices,
                row,
                differences.rivals,
                differences.sharpness,
                shrinkage,
                log_p,
                lead_slopes,
                slopes,
            )


@subroutine
def _propagate_large_rows(choices: Choices) -> None:
    """Settle the rows with more than three rivals, taking those with equal numbers together."""
    rows, options = choices.x.shape
    size = max(options - 1, 0)
    differences, work, gradient = new_differences(size), new_propagation(size), new_gradient(size)
    queue, log_p, leads = np.empty(rows + 1, np.intp), np.empty(WIDTH), np.empty(size)
    # What each lane needs for its report. A shrinkage of zero marks a lane with nothing to report.
    rivals, sharpness = np.empty((WIDTH, size), np.intp), np.empty((WIDTH, size))
    shrinkage, set_up_for, is_valid = np.empty(WIDTH), (-1, -1, -1), False
    for count in range(MOST_EXACT_OPTIONS, options):
        queued = _queue_rows(choices, count, queue)
        for first in range(0, queued, WIDTH):
            for lane in range(WIDTH):
                row = queue[min(first + lane, queued - 1)]
                which, choice, bits = (
                    covariance_index(choices, row),
                    choices.chosen[row],
                    choices.rival_bits[row],
                )
                if (which, choice, bits) != set_up_for:
                    is_valid = set_up(choices.covariance[which], choice, bits, differences)
                    set_up_for = which, choice, bits
                shrinkage[lane] = write_leads(choices, row, differences, leads) if is_valid else 0.0
                for a in range(count):
                    rivals[lane, a], sharpness[lane, a] = (
                        differences.rivals[a],
                        differences.sharpness[a],
                    )
                    work.means[PRIOR, a, lane] = leads[a] if is_valid else 0.0
                    for b in range(a + 1):
                        work.covariances[PRIOR, a, b, lane] = (
                            differences.correlation[a, b] if is_valid else 1.0 * (a == b)
                        )
            store(log_p, 0, log_probability(work, count, queued - first))
            if len(choices.x_slopes):
                differentiate(work, count, gradient)
            for lane in range(min(WIDTH, queued - first)):
                if shrinkage[lane] > 0:
                    report(
                        choices,
                        queue[first + lane],
                        rivals[lane],
                        sharpness[lane],
                        shrinkage[lane],
                        log_p[lane],
                        gradient.prior_mean[:, lane],
                        gradient.prior_covariance[:, :, lane],
                    )


@kernel
def correlated_probit_of_few(
    x: np.ndarray, covariance: np.ndarray, chosen: np.ndarray, with_slopes: np.ndarray
) -> Results:
    """Do what `correlated_probit` does, for at most four options."""
    if x.shape[1] > MOST_EXACT_OPTIONS:
        raise ValueError("this kernel takes at most four options")
    choices = _read_choices(x, covariance, chosen, with_slopes[0])
    _integrate_small_rows(choices)
    return choices.log_p, choices.x_slopes, choices.covariance_slopes


@kernel
def correlated_probit(
    x: np.ndarray, covariance: np.ndarray, chosen: np.ndarray, with_slopes: np.ndarray
) -> Results:
    """Return each row's log-probability, and its derivatives in that row's logits and covariance.

    A covariance whose differences are not positive definite gives `-inf`.
    """
    choices = _read_choices(x, covariance, chosen, with_slopes[0])
    _integrate_small_rows(choices)
    _propagate_large_rows(choices)
    return choices.log_p, choices.x_slopes, choices.covariance_slopes
