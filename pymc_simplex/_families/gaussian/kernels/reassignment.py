"""Gibbs updates of single rows, with the means and the full covariances integrated out.

Parameters drawn from a cluster fit its own rows too well to let them go, unless the rows far
outnumber the features. Here a row is judged by the other rows of each cluster alone.
"""

import math

from numpy.random import Generator

from pymc_simplex._compile.elementary import exp, log
from pymc_simplex._compile.jit import nonallocating
from pymc_simplex._compile.lanes import WIDTH, lane_numbers, load, maximum, repeat, store, where
from pymc_simplex._compile.linalg import Array
from pymc_simplex._families.gaussian.kernels.allocation import add_block
from pymc_simplex._families.gaussian.kernels.mixture_state import (
    FULL,
    Clusters,
    Components,
    Prior,
    Rows,
    Scratch,
)
from pymc_simplex._families.gaussian.kernels.parameters import (
    accepts,
    condition_precision,
    copy_component,
    propose_component,
)
from pymc_simplex._families.gaussian.kernels.wishart import log_mean_prior
from pymc_simplex._mixture.kernels.gaussian import log_densities

# The last lines of the scratch hold these for each row of a block.
_OLD, _NEW, _UNIFORM = -3, -2, -1


@nonallocating
def _score(
    prior: Prior, clusters: Clusters, k: int, log_rate: float, block: Array, lines: Array
) -> None:
    """Fill `lines[k]` with the log odds that each row joins, or stays in, cluster `k`."""
    n, j, features = clusters.sizes[k], clusters.degrees[k], len(block)
    log_densities(block, WIDTH, clusters.centres[k], clusters.rate_whiteners[k], 0.0, lines, k)
    own = load(lines, (len(lines) + _OLD, 0)) == k
    join = math.log(n + 1) + prior.log_gammas[j + 1] - features * math.log1p(1 / n) / 2
    join -= prior.log_gammas[j]
    stay = 1e300  # The last row of a cluster never leaves.
    if n > 1:
        stay = math.log(n) + prior.log_gammas[j] + features * math.log1p(-1 / n) / 2
        stay -= prior.log_gammas[j - 1]
    growth = 1.0 + load(lines, (k, 0)) * where(own, n / max(n - 1, 1.0), -n / (n + 1))
    power = where(own, prior.shape + (j - 1) / 2, -prior.shape - (j + 1) / 2)
    score = where(own, stay, join) - log_rate / 2 + power * log(maximum(growth, 1e-300))
    store(lines, (k, 0), score)


@nonallocating
def _choose(lines: Array, filled: int, odds: Array) -> None:
    """Draw a label for each row of the block from the scores."""
    best, mass, label = repeat(-math.inf), repeat(0.0), repeat(0.0)
    for k in range(filled):
        best = maximum(load(lines, (k, 0)), best)
    for k in range(filled):
        mass += exp(load(lines, (k, 0)) - best)
        store(odds, (k, 0), mass)
    level = load(lines, (len(lines) + _UNIFORM, 0)) * mass
    for k in range(filled - 1):
        label += where(load(odds, (k, 0)) <= level, 1.0, 0.0)
    store(lines, (len(lines) + _NEW, 0), label)


@nonallocating
def reassign_rows(
    rng: Generator,
    prior: Prior,
    rows: Rows,
    components: Components,
    clusters: Clusters,
    filled: int,
    visits: int,
    scratch: Scratch,
) -> bool:
    """Visit random rows, redraw all parameters, and tell whether the whole was accepted.

    The visits are reversible under a flat prior on the means, so that only the true prior of the
    new means remains to be judged. After a refusal the clusters' moments are stale.
    """
    block, lines, weights = scratch.block, scratch.lines, scratch.block_weights
    log_rates, visited, moves = scratch.trial_weights, scratch.members, 0
    for k in range(filled):
        log_rates[k] = condition_precision(FULL, clusters, k, k, components.rate, 0)
    for start in range(0, visits, WIDTH):
        width = min(WIDTH, visits - start)
        for lane in range(width):
            row = visited[start + lane] = int(rng.random() * rows.size)
            lines[_OLD, lane], lines[_UNIFORM, lane] = rows.labels[row], rng.random()
            for i in range(len(block)):
                block[i, lane] = rows.columns[i, row]
        for k in range(filled):
            _score(prior, clusters, k, log_rates[k], block, lines)
        _choose(lines, filled, scratch.densities)
        for lane in range(width):
            old, new, row = int(lines[_OLD, lane]), int(lines[_NEW, lane]), visited[start + lane]
            if new == old or clusters.sizes[old] == 1:
                continue
            rows.labels[row], visited[moves], scratch.sides[moves] = new, row, old
            moves += 1
            for later in range(lane + 1, width):
                lines[_OLD, later] = rows.labels[visited[start + later]]
            for k in (old, new):
                store(weights, 0, where(lane_numbers() == lane, 1.0 if k == new else -1.0, 0.0))
                add_block(clusters, k, block, weights)
                log_rates[k] = condition_precision(FULL, clusters, k, k, components.rate, 0)
                _score(prior, clusters, k, log_rates[k], block, lines)
            _choose(lines, filled, scratch.densities)

    log_ratio = 0.0
    for k in range(filled):
        log_ratio += propose_component(rng, prior, components, clusters, k, filled + k)
        log_ratio -= log_mean_prior(components.means[k])
    if not accepts(rng, log_ratio):
        for move in range(moves - 1, -1, -1):
            rows.labels[visited[move]] = scratch.sides[move]
        return False
    for k in range(filled):
        copy_component(components, filled + k, k)
    return True
