"""The prior on the number of components, and the draws of that number and of the weights.

Given K components, the weights are Dirichlet(a, ..., a), which is uniform for the usual a = 1. With
K and the weights summed out, a partition of n rows into t clusters has the probability (Miller and
Harrison 2018)

    V(t) * product of Gamma(size + a),
    V(t) = sum over K >= t of P(K) K! / (K - t)! Gamma(K a) / Gamma(K a + n) / Gamma(a)^t.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import betaln, gammaln

from pymc_simplex._compile.jit import nonallocating
from pymc_simplex._compile.linalg import Array


class CountPrior(NamedTuple):
    """The prior on the count, in the forms that the moves need. Index 0 stands for one."""

    log_birth_odds: Array  # [K - 1] is log(P(K + 1) / P(K) / B(a, K a))
    log_split_odds: Array  # [t - 1] is log(V(t + 1) / V(t))
    cdf_given_filled: Array  # [t - 1, K - 1] is P(count <= K | t components hold rows)
    concentration: float  # a


def tabulate_count_prior(log_prior: np.ndarray, n_rows: int, a: float) -> CountPrior:
    """Derive the tables from log P(count = 1), log P(count = 2) and so on."""
    counts = np.arange(1, len(log_prior) + 1)
    empty = counts - counts[:, None]
    log_terms = log_prior + gammaln(counts + 1) + gammaln(a * counts) - gammaln(a * counts + n_rows)
    log_terms = np.where(empty >= 0, log_terms - gammaln(abs(empty) + 1), -np.inf)
    log_cumulative = np.logaddexp.accumulate(log_terms, axis=1)
    log_v = log_cumulative[:, -1]
    # NaN arises only between two impossible counts, where no chain ever is.
    with np.errstate(invalid="ignore"):
        return CountPrior(
            np.diff(log_prior, append=-np.inf) - betaln(a, a * counts),
            np.diff(log_v, append=-np.inf) - gammaln(a),
            np.exp(log_cumulative - log_v[:, None]),
            float(a),
        )


@nonallocating
def draw_count(rng: Generator, prior: CountPrior, filled: int) -> int:
    """Draw the number of components, given how many of them hold rows."""
    cdf, count, level = prior.cdf_given_filled[filled - 1], filled, rng.random()
    while count < len(cdf) and cdf[count - 1] <= level:
        count += 1
    return count


@nonallocating
def draw_weights(
    rng: Generator, a: float, sizes: Array, filled: int, count: int, weights: Array
) -> None:
    """Draw the weights from Dirichlet(a + sizes)."""
    mass = 0.0
    for k in range(count):
        weights[k] = rng.standard_gamma(a + (sizes[k] if k < filled else 0.0))
        mass += weights[k]
    for k in range(len(weights)):
        weights[k] = weights[k] / mass if k < count else 0.0
