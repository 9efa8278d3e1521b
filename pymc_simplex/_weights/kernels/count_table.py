"""What follows from the number of positive coordinates, given the prior of the count."""

import math
from typing import NamedTuple

import numpy as np

from pymc_simplex._compile.jit import nonallocating, subroutine

# Beyond these bounds a hazard would make the density all but flat, or far too steep for NUTS. It is
# clipped, which leaves a step in the density and the distribution of the weights unchanged.
MIN_HAZARD = 1e-30
MAX_HAZARD = 10.0


class CountTable(NamedTuple):
    """An entry for each number of positive coordinates, from 1 to K.

    Attributes
    ----------
    counts
        The number of weights that are not zero. It is 0 below the smallest allowed count.
    shares
        The share of that count's prior probability that this number of coordinates takes.
    hazards
        The hazard of the next coordinate where it starts, at zero.
    """

    counts: np.ndarray
    shares: np.ndarray
    hazards: np.ndarray


@subroutine
def empty_count_table(size: int) -> CountTable:
    """Make room for a prior on the counts from 1 to `size`."""
    return CountTable(np.zeros(size, np.int64), np.empty(size), np.empty(size))


@nonallocating
def fill_count_table(log_prior: np.ndarray, shape: float, rate: float, table: CountTable) -> int:
    """Fill the table, and return the smallest allowed count, or K + 1 if none is allowed."""
    (counts, shares, hazards), size = table, len(log_prior)
    following = size + 1  # the next allowed count above the present one
    for count in range(size, 0, -1):
        if log_prior[count - 1] == -np.inf:
            continue
        # Forbidden counts share evenly up to the next allowed one, and by halves above the last.
        halves = 1.0
        for positives in range(count, following):
            counts[positives - 1] = count
            if positives < size:
                halves *= 0.5
            shares[positives - 1] = halves if following > size else 1.0 / (following - count)
        # r_j = P(j + 1) / P(j) * j (j + 1) / (K - j) * rate / (shape + j)
        for j in range(count, min(following, size)):
            odds = shares[j] / shares[j - 1]
            if j + 1 == following:
                odds *= math.exp(log_prior[j] - log_prior[count - 1])
            hazard = odds * j * (j + 1) * rate / ((size - j) * (shape + j))
            hazards[j - 1] = min(max(hazard, MIN_HAZARD), MAX_HAZARD)
        following = count
    return following
