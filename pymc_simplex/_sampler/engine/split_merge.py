"""Splits and merges of the clusters of rows, with the count and the weights summed out.

A split divides one of t clusters, of n rows, into halves of l and r rows. It is accepted with
probability min(1, R), and the merge that undoes it with min(1, 1 / R), where

    R = V(t + 1) / V(t) * G(l) G(r) / G(n)      the prior (see count.py); G(x) = Gamma(x + a)
      * n (n - 1) / ((t + 1) l r)               the choice of clusters and of the rows that start
      * m(LEFT) m(RIGHT) / m(WHOLE)             m = prior * likelihood / proposal of the parameters
      / P(allocation).

A family gives log m in two parts: the evidence, which needs no parameters, and a correction that
is never positive. So a move often ends before any are proposed, and a merge before any row is read.
"""

import math

from numpy.random import Generator

from pymc_simplex._compile.jit import nonallocating
from pymc_simplex._compile.linalg import Array
from pymc_simplex._sampler.engine.allocation import allocate_rows
from pymc_simplex._sampler.engine.count import CountPrior
from pymc_simplex._sampler.engine.family import LEFT, RIGHT, WHOLE, Family, plain_int
from pymc_simplex._sampler.engine.labels import move_rows
from pymc_simplex._sampler.engine.metropolis import log_uniform, pick
from pymc_simplex._sampler.engine.state import ACCEPTED, MERGE, SPLIT, TRIED, Allocation, Partition


@nonallocating
def _copy_slot(family: Family, sizes: Array, source: int, target: int) -> None:
    sizes[target] = sizes[source]
    family.clear_statistics(target)
    family.add_statistics(source, target)
    family.copy_parameters(source, target)


@nonallocating
def remove_cluster(family: Family, partition: Partition, k: int, last: int) -> None:
    """Let the last cluster take the place of one that has no rows left."""
    if k != last:
        move_rows(partition, last, k)
        _copy_slot(family, partition.sizes, last, k)


@nonallocating
def _log_partition_ratio(prior: CountPrior, t: int, sizes: Array) -> float:
    """Return the log of the first two lines of R."""
    left, right, n = sizes[LEFT], sizes[RIGHT], sizes[WHOLE]
    log_odds, a = prior.log_split_odds[t - 1], prior.concentration
    log_gammas = math.lgamma(left + a) + math.lgamma(right + a) - math.lgamma(n + a)
    return log_odds + log_gammas + math.log(n * (n - 1) / ((t + 1) * left * right))


@nonallocating
def split_or_merge(
    rng: Generator,
    family: Family,
    prior: CountPrior,
    partition: Partition,
    allocation: Allocation,
    filled: int,
    tally: Array,
) -> int:
    """Try one split or merge, and return the new number of clusters."""
    is_split, sizes = rng.random() < 0.5, partition.sizes
    t, first = filled if is_split else filled - 1, pick(rng, filled)
    if not 1 <= t < len(prior.log_split_odds) or (is_split and sizes[first] < 2):
        return filled
    second = first if is_split else (first + 1 + pick(rng, t)) % filled
    left, right, whole = plain_int(LEFT), plain_int(RIGHT), plain_int(WHOLE)
    move, level = SPLIT if is_split else MERGE, log_uniform(rng)
    tally[move, TRIED] += 1
    family.begin_move(first, second, filled)
    _copy_slot(family, sizes, first, whole)

    if is_split:
        log_ratio = -allocate_rows(rng, family, partition, allocation, first, second, -math.inf)
        log_ratio += _log_partition_ratio(prior, t, sizes)
        log_ratio += family.log_evidence(left) + family.log_evidence(right)
        log_ratio -= family.log_evidence(whole) + family.log_correction(whole)
        if not log_ratio > level:
            return filled
        family.propose(rng, left)
        family.propose(rng, right)
        if not log_ratio + family.log_correction(left) + family.log_correction(right) > level:
            return filled
        for place in range(int(sizes[whole])):
            partition.labels[allocation.members[place]] = (
                filled if allocation.sides[place] else first
            )
        _copy_slot(family, sizes, right, filled)
    else:
        _copy_slot(family, sizes, first, left)
        _copy_slot(family, sizes, second, right)
        family.add_statistics(second, whole)
        sizes[whole] += sizes[second]
        log_ratio = family.log_evidence(whole) - _log_partition_ratio(prior, t, sizes)
        log_ratio -= family.log_evidence(left) + family.log_correction(left)
        log_ratio -= family.log_evidence(right) + family.log_correction(right)
        if not log_ratio > level:
            return filled
        family.propose(rng, whole)
        lowest = level - log_ratio - family.log_correction(whole)
        if not allocate_rows(rng, family, partition, allocation, first, second, lowest) > lowest:
            return filled
        move_rows(partition, second, first)

    tally[move, ACCEPTED] += 1
    kept = left if is_split else whole
    _copy_slot(family, sizes, kept, first)
    family.finish_move(kept, filled)
    if is_split:
        return filled + 1
    remove_cluster(family, partition, second, t)
    return t
