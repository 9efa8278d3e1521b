"""Splits and merges of segments, with their members' vectors summed out.

Vectors that were drawn under two segments look like two, so the engine, which takes them as data,
hardly ever merges where groups have few rows. Here one of K segments, of weight w and mean m, gives
a share u to a new one, and their means become m - u d and m + (1 - u) d. The new covariance is a
prior draw. The split is accepted with probability min(1, R), and the merge with min(1, 1 / R):

    R = K P(K + 1) / P(K) * w / q(d) * prior(two means) / prior(m)
      * the ratio of the members' approximate likelihoods, with labels and vectors summed out
      * the ratio of likelihood to approximation, at the new vectors over that at the old.
"""

import numpy as np

from pymc_simplex._effects.groups import Groups, Segments
from pymc_simplex._effects.population import Population

# d is normal, with the segment's covariance times the square of one of these.
_STRETCHES = np.array([0.5, 1.0, 2.0, 4.0])


def split_or_merge(rng: np.random.Generator, groups: Groups, population: Population) -> None:
    """Try one split or merge. The segments that are off must be draws from the prior."""
    chain, is_split = population.chain, rng.random() < 0.5
    weights, means, whiteners = chain.weights, chain.arrays["mean"], chain.arrays["whitener"]
    fewer = chain.count if is_split else chain.count - 1
    if not 1 <= fewer < len(weights):
        return
    first = int(rng.integers(chain.count))
    second = fewer if is_split else (first + 1 + int(rng.integers(fewer))) % chain.count
    weight = weights[first] + weights[second]

    # The proposal. The three segments are the whole, and its two parts.
    if is_split:
        share, noise = rng.random(), rng.standard_normal(means.shape[1])
        whole, gap = means[first], np.linalg.solve(whiteners[first], rng.choice(_STRETCHES) * noise)
    else:
        share, gap = weights[second] / weight, means[second] - means[first]
        whole = means[first] + share * gap
    shares, three = np.array([1, 1 - share, share]), whole + np.outer([0, -share, 1 - share], gap)
    roots, offered = whiteners[[first, first, second]], [not is_split, is_split, is_split]
    is_member = (groups.labels == first) | (groups.labels == second)
    labels = np.where(is_split, 0, 1 + (groups.labels[is_member] == second))
    segments = Segments(shares * offered, three, roots.mT @ roots, population.offsets())
    labels, end, log_likelihoods, corrections = groups.propose(rng, segments, is_member, labels)

    # The ratio.
    terms = log_likelihoods + np.log(shares)
    log_odds = (np.logaddexp(terms[:, 1], terms[:, 2]) - terms[:, 0]).sum()
    log_odds += chain.count_prior.log_birth_odds[fewer - 1] + np.log(weight)
    log_odds += np.vecdot(three, three) @ [1, -1, -1] / 2 - _log_gap_density(gap, roots[0])
    if not (log_odds if is_split else -log_odds) + corrections.sum() > -rng.standard_exponential():
        return

    # The transition. After a merge, the last segment trades places with the one that has gone.
    groups.state, groups.labels[is_member] = end, np.where(labels == 2, second, first)
    means[[first, second]] = three[1:] if is_split else three[::2]
    weights[[first, second]] = weight * shares[1:] if is_split else (weight, 0)
    for array in (weights, means, whiteners):
        array[[second, fewer]] = array[[fewer, second]]
    groups.labels[groups.labels == fewer] = second
    chain.count = fewer + is_split


def _log_gap_density(gap: np.ndarray, whitener: np.ndarray) -> float:
    """Return log q(d), less the constant that the prior of a mean has too."""
    white = whitener @ gap
    terms = -(white @ white) / _STRETCHES**2 / 2 - len(gap) * np.log(_STRETCHES)
    return np.logaddexp.reduce(terms) - np.log(len(terms)) + np.log(whitener.diagonal()).sum()
