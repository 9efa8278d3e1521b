"""Splits and merges of the clusters of rows, with the count and the weights summed out.

A split follows Dahl's sequential allocation: two rows found two clusters, and the others join them
in random order by their predictive densities. Here they join in batches that grow with the
clusters, so the work is vectorised and a split of n rows factorises only O(log n) matrices.
"""

import math

import numpy as np
from numpy.random import Generator

from pymc_simplex._compile.elementary import exp, log
from pymc_simplex._compile.jit import nonallocating
from pymc_simplex._compile.lanes import (
    WIDTH,
    any_of,
    lane_numbers,
    load,
    maximum,
    minimum,
    repeat,
    store,
    where,
)
from pymc_simplex._compile.linalg import Array
from pymc_simplex._families.gaussian.kernels.allocation import add_block
from pymc_simplex._families.gaussian.kernels.mixture_state import (
    DIAGONAL,
    LEFT,
    MERGE,
    RIGHT,
    SPLIT,
    TIED,
    WHOLE,
    Clusters,
    Components,
    Prior,
    Rows,
    Scratch,
)
from pymc_simplex._families.gaussian.kernels.parameters import (
    absorb_cluster,
    clear_cluster,
    condition_precision,
    copy_component,
    outside_evidence,
    propose_component,
)
from pymc_simplex._families.gaussian.kernels.wishart import copy_lower, draw_normal, log_mean_prior
from pymc_simplex._mixture.kernels.gaussian import log_densities

# Bounded odds keep the product of a block's probabilities above the smallest double.
_SUREST_LOGIT = 20.0
_UNKNOWN = -1


@nonallocating
def relabel(rows: Rows, old: int, new: int) -> None:
    """Move every row of one component to another."""
    for at in range(0, rows.size, WIDTH):
        labels = load(rows.labels, at)
        store(rows.labels, at, where(labels == old, new, labels))


@nonallocating
def _copy_cluster(clusters: Clusters, source: int, target: int) -> None:
    clear_cluster(clusters, target)
    absorb_cluster(clusters, source, target)


@nonallocating
def remove_cluster(
    rows: Rows, components: Components, clusters: Clusters, k: int, last: int
) -> None:
    """Let the last cluster take the place of one that has no rows left."""
    if k != last:
        relabel(rows, last, k)
        copy_component(components, last, k)
        _copy_cluster(clusters, last, k)


@nonallocating
def _line_up(rng: Generator, rows: Rows, first: int, second: int, members: np.ndarray) -> int:
    """List the rows of one or two clusters, a random row of each in front, and count them."""
    size = 0
    for row in range(rows.size):
        members[size] = row
        size += rows.labels[row] == first
    boundary = size
    for row in range(rows.size if second != first else 0):
        members[size] = row
        size += rows.labels[row] == second
    for place in range(2):
        low, high = (
            (place, size) if second == first else (place * boundary, size if place else boundary)
        )
        pick = low + int(rng.random() * (high - low))
        members[place], members[pick] = members[pick], members[place]
    return size


@nonallocating
def _allocate(
    rng: Generator,
    prior: Prior,
    rows: Rows,
    clusters: Clusters,
    size: int,
    known_right: int,
    lowest: float,
    degrees: int,
    scratch: Scratch,
) -> float:
    """Deal the members to LEFT and RIGHT, and return the log probability of the deal.

    If `known_right` is a label, the deal is the current one instead of a random one, and is
    abandoned once its log probability is below `lowest`.
    """
    members, block, lines = scratch.members, scratch.block, scratch.lines
    left, features, weights = len(clusters.sizes) + LEFT, len(block), scratch.block_weights
    for side in range(2):
        clear_cluster(clusters, left + side)
        clusters.sizes[left + side], scratch.sides[side] = 1.0, side
        for i in range(features):
            clusters.centres[left + side, i] = rows.columns[i, members[side]]
    # Student's law is the predictive for a full covariance, and near enough for the others.
    repeats = 1 if prior.structure < DIAGONAL else features
    done, log_probability = 2, 0.0
    while done < size and log_probability >= lowest:
        log_odds = 0.0
        for side in range(2):
            k, rate = left + side, scratch.matrices[1]
            log_rate = condition_precision(
                prior.structure, clusters, k, left + 1 - side, rate, degrees
            )
            n, j = clusters.sizes[k], clusters.degrees[k]
            log_peak = prior.log_gammas[j + 1] - prior.log_gammas[j] - log_rate / 2
            log_odds = math.log(n + 1) + log_peak - features * math.log1p(1 / n) / 2 - log_odds
        batch_end = min(size, done + max(1, done // 2))
        while done < batch_end:
            width = min(WIDTH, batch_end - done)
            for lane in range(width):
                place = done + lane
                pick = place + int(rng.random() * (size - place))
                members[place], members[pick] = members[pick], members[place]
                for i in range(features):
                    block[i, lane] = rows.columns[i, members[place]]
            logit = repeat(0.0)
            for k in range(left, left + 2):
                centre, whitener = clusters.centres[k], clusters.rate_whiteners[k]
                log_densities(block, WIDTH, centre, whitener, 0.0, lines, 0)
                shrink = clusters.sizes[k] / (clusters.sizes[k] + 1) / repeats
                power = repeats * (prior.shape + (clusters.degrees[k] + 1) / 2)
                logit = -power * log(1.0 - shrink * load(lines, (0, 0))) - logit
            logit = minimum(_SUREST_LOGIT, maximum(-_SUREST_LOGIT, logit + log_odds))
            store(lines, (0, 0), 1.0 / (1.0 + exp(-logit)))
            probability = 1.0
            for lane in range(width):
                rightward = lines[0, lane]
                if known_right == _UNKNOWN:
                    side = int(rng.random() < rightward)
                else:
                    side = int(rows.labels[members[done + lane]] == known_right)
                probability *= rightward if side else 1 - rightward
                scratch.sides[done + lane] = lines[1, lane] = side
            for side in range(2):
                joins = (load(lines, (1, 0)) == side) & (lane_numbers() < width)
                if any_of(joins):
                    store(weights, 0, where(joins, 1.0, 0.0))
                    add_block(clusters, left + side, block, weights)
            log_probability += math.log(probability)
            done += width
    return log_probability


@nonallocating
def _log_split_gain(
    prior: Prior, clusters: Clusters, rate: Array, degrees: int, log_unfitted: float
) -> float:
    """Compare LEFT and RIGHT with WHOLE: their evidence, their sizes, the choice of founders."""
    left, features = len(clusters.sizes) + LEFT, len(rate)
    gain = features * math.log(2 * math.pi) / 2 - (0.0 if prior.structure == TIED else log_unfitted)
    for k in range(left, left + 3):
        whole = k == len(clusters.sizes) + WHOLE
        n, partner = clusters.sizes[k], k if whole else 2 * left + 1 - k
        log_rate = condition_precision(prior.structure, clusters, k, partner, rate, degrees)
        evidence = prior.log_gammas[clusters.degrees[k]]
        evidence -= (prior.shape + clusters.degrees[k] / 2) * log_rate
        if prior.structure == TIED and not whole:
            evidence /= 2
        log_founders = math.log(n * (n - 1) if whole else n)
        term = evidence - features * math.log(n) / 2 + math.lgamma(n + 1) - log_founders
        gain += -term if whole else term
    return gain


@nonallocating
def split_or_merge(
    rng: Generator,
    prior: Prior,
    log_split_odds: Array,
    rows: Rows,
    components: Components,
    clusters: Clusters,
    filled: int,
    scratch: Scratch,
    tally: Array,
) -> int:
    """Try one split or merge, and return the new number of clusters."""
    slots, rate, means = len(clusters.sizes), scratch.matrices[1], components.means
    left, right, whole = slots + LEFT, slots + RIGHT, slots + WHOLE
    split = rng.random() < 0.5
    first = second = int(rng.random() * filled)
    fewer = filled if split else filled - 1
    if not 1 <= fewer < len(log_split_odds) or (split and clusters.sizes[first] < 2):
        return filled
    if not split:
        second = (first + 1 + int(rng.random() * fewer)) % filled
    move = SPLIT if split else MERGE
    tally[move, 0] += 1

    degrees = outside_evidence(prior.structure, components, clusters, filled, first, second, rate)
    log_unfitted = prior.log_gammas[0]
    for i in range(len(rate)):
        log_unfitted += 2 * prior.shape * math.log(scratch.matrices[0, i, i])
    # A split picks one of `fewer` clusters, and a merge an ordered pair of `fewer + 1`.
    log_odds = log_split_odds[fewer - 1] - math.log(fewer + 1)
    needed = -rng.standard_exponential()
    _copy_cluster(clusters, first, whole)

    if split:
        size = _line_up(rng, rows, first, second, scratch.members)
        needed += _allocate(rng, prior, rows, clusters, size, _UNKNOWN, -math.inf, degrees, scratch)
        needed += log_mean_prior(means[first]) - log_odds
        needed -= _log_split_gain(prior, clusters, rate, degrees, log_unfitted)
        if not needed < 0:  # No mean has a prior density above one.
            return filled
        needed -= propose_component(rng, prior, components, clusters, left, left)
        if prior.structure == TIED:
            shared = components.whiteners[left]
            copy_lower(shared, components.whiteners[right])
            spread = 1 / math.sqrt(clusters.sizes[right])
            draw_normal(rng, clusters.centres[right], shared, spread, means[right])
            needed -= log_mean_prior(means[right])
        else:
            needed -= propose_component(rng, prior, components, clusters, right, right)
        if not needed < 0:
            return filled
        for place in range(size):
            if scratch.sides[place]:
                rows.labels[scratch.members[place]] = filled
        _copy_cluster(clusters, right, filled)
        copy_component(components, right, filled)
    else:
        _copy_cluster(clusters, first, left)
        _copy_cluster(clusters, second, right)
        absorb_cluster(clusters, second, whole)
        needed += log_mean_prior(means[first]) + log_mean_prior(means[second]) + log_odds
        needed += _log_split_gain(prior, clusters, rate, degrees, log_unfitted)
        if not needed < 0:  # Most merges end here, without a look at any row.
            return filled
        needed -= propose_component(rng, prior, components, clusters, whole, whole)
        size = _line_up(rng, rows, first, second, scratch.members)
        if not needed < _allocate(
            rng, prior, rows, clusters, size, second, needed, degrees, scratch
        ):
            return filled
        relabel(rows, second, first)

    tally[move, 1] += 1
    kept = left if split else whole
    _copy_cluster(clusters, kept, first)
    copy_component(components, kept, first)
    for k in range(filled if prior.structure == TIED else 0):
        copy_lower(components.whiteners[kept], components.whiteners[k])
    if split:
        return filled + 1
    remove_cluster(rows, components, clusters, second, fewer)
    return fewer
