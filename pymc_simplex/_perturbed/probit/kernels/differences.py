"""From a choice among correlated options to a normal CDF, and its gradient on the way back.

The chosen option wins if it leads every rival. Those leads are normal, and are standardised here.
"""

import math
from typing import NamedTuple

import numpy as np

from pymc_simplex._compile.jit import inline, nonallocating, subroutine

#: A lead, in standard deviations, that is certain to hold.
CERTAIN = 1e12
# Beyond this many standard deviations behind, the log-probability is continued as a quadratic.
_FARTHEST = 1e8


class Choices(NamedTuple):
    """A kernel's arguments and results. Runs of consecutive rows share a covariance."""

    x: np.ndarray
    covariance: np.ndarray
    chosen: np.ndarray
    #: For each row, a bit for each rival that is on offer, and how many there are.
    rival_bits: np.ndarray
    rival_count: np.ndarray
    log_p: np.ndarray
    #: These have no rows if they are not wanted.
    x_slopes: np.ndarray
    covariance_slopes: np.ndarray


class Differences(NamedTuple):
    """The differences from one chosen option. It serves all rows with the same rivals and noise."""

    rivals: np.ndarray
    #: One over the standard deviation of each difference.
    sharpness: np.ndarray
    correlation: np.ndarray
    factor: np.ndarray


@subroutine
def new_differences(size: int) -> Differences:
    square = (size, size)
    return Differences(np.empty(size, np.intp), np.empty(size), np.empty(square), np.empty(square))


@inline
def covariance_index(choices: Choices, row: int) -> int:
    if len(choices.covariance) == 1:
        return 0
    return row // (len(choices.x) // len(choices.covariance))


@nonallocating
def set_up(covariance: np.ndarray, choice: int, rival_bits: int, differences: Differences) -> bool:
    """Fill in the differences, and tell whether they have a positive definite covariance."""
    rivals, sharpness, correlation, factor = differences
    count = 0
    for j in range(len(covariance)):
        if rival_bits >> j & 1:
            rivals[count] = j
            count += 1
    for a in range(count):
        i = rivals[a]
        for b in range(a, -1, -1):
            j = rivals[b]
            entry = (
                covariance[i, j] + covariance[j, i] - covariance[i, choice] - covariance[choice, i]
            )
            entry += 2 * covariance[choice, choice] - covariance[j, choice] - covariance[choice, j]
            if a == b:
                if not 0 < entry < np.inf:
                    return False
                sharpness[a] = 1 / math.sqrt(0.5 * entry)
            correlation[a, b] = correlation[b, a] = 0.5 * entry * sharpness[a] * sharpness[b]
        for b in range(a + 1):
            rest = correlation[a, b]
            for c in range(b):
                rest -= factor[a, c] * factor[b, c]
            if a == b and not rest > 1e-14:
                return False
            factor[a, b] = 1 / math.sqrt(rest) if a == b else rest * factor[b, b]
    return True


@nonallocating
def write_leads(choices: Choices, row: int, differences: Differences, leads: np.ndarray) -> float:
    """Write a row's standardised leads, and return the factor by which they had to be shrunk."""
    count, own, worst = choices.rival_count[row], choices.x[row, choices.chosen[row]], 0.0
    for a in range(count):
        leads[a] = max(
            (own - choices.x[row, differences.rivals[a]]) * differences.sharpness[a], -1e300
        )
        worst = min(worst, leads[a])
    shrinkage = max(1.0, worst * (-1 / _FARTHEST))
    for a in range(count):
        leads[a] = min(leads[a] if shrinkage == 1 else leads[a] / shrinkage, CERTAIN)
    return shrinkage


@nonallocating
def report(
    choices: Choices,
    row: int,
    rivals: np.ndarray,
    sharpness: np.ndarray,
    shrinkage: float,
    log_p: float,
    lead_slopes: np.ndarray,
    covariance_slopes: np.ndarray,
) -> None:
    """Write a row's results from the derivatives in its leads and in their covariance."""
    choices.log_p[row] = min(log_p, 0.0) * shrinkage * shrinkage if log_p == log_p else np.nan
    if not (len(choices.x_slopes) and choices.log_p[row] > -np.inf):
        return
    choice, of_x, of_covariance = choices.chosen[row], choices.x_slopes, choices.covariance_slopes
    own_slope = whole = 0.0
    for a in range(choices.rival_count[row]):
        i, unit, line = rivals[a], sharpness[a] * shrinkage, 0.0
        of_x[row, i] = -lead_slopes[a] * unit
        own_slope += lead_slopes[a] * unit
        for b in range(choices.rival_count[row]):
            entry = covariance_slopes[a, b] * unit * sharpness[b] * shrinkage
            of_covariance[row, i, rivals[b]] = entry
            line += entry
        of_covariance[row, i, choice] = of_covariance[row, choice, i] = -line
        whole += line
    of_x[row, choice], of_covariance[row, choice, choice] = own_slope, whole
