"""Updates of the Gaussian mixture's parameters, given which rows each component holds.

The normal prior on a mean is not conjugate, but it is as wide as the data. So a mean and its
precision are proposed from their posterior under a flat prior on the mean, and the acceptance ratio
holds the true prior's density at the mean.
"""

import math

from numpy.random import Generator

from pymc_simplex._compile.jit import nonallocating
from pymc_simplex._compile.linalg import Array, cholesky
from pymc_simplex._families.gaussian.kernels.mixture_state import (
    DIAGONAL,
    SPHERICAL,
    TIED,
    WHOLE,
    Clusters,
    Components,
    Prior,
)
from pymc_simplex._families.gaussian.kernels.wishart import (
    add_gram,
    copy_lower,
    draw_normal,
    draw_wishart,
    log_mean_prior,
    set_diagonal,
    whiten_rate,
)


@nonallocating
def accepts(rng: Generator, log_ratio: float) -> bool:
    """Make Metropolis's decision. NaN is a refusal."""
    return log_ratio > -rng.standard_exponential()


@nonallocating
def copy_component(components: Components, source: int, target: int) -> None:
    """Copy a mean and a precision."""
    for i in range(components.means.shape[1]):
        components.means[target, i] = components.means[source, i]
    copy_lower(components.whiteners[source], components.whiteners[target])


@nonallocating
def clear_cluster(clusters: Clusters, k: int) -> None:
    """Forget a cluster's rows."""
    clusters.sizes[k] = 0.0
    for i in range(clusters.centres.shape[1]):
        clusters.centres[k, i] = 0.0
    set_diagonal(clusters.scatters[k], 0.0)


@nonallocating
def absorb_cluster(clusters: Clusters, source: int, target: int) -> None:
    """Add the rows of one cluster to another."""
    sizes, centres, scatters = clusters.sizes, clusters.centres, clusters.scatters
    share = sizes[source] / (sizes[source] + sizes[target])
    for i in range(centres.shape[1]):
        pull = share * sizes[target] * (centres[source, i] - centres[target, i])
        for j in range(i + 1):
            between = pull * (centres[source, j] - centres[target, j])
            scatters[target, i, j] += scatters[source, i, j] + between
    for i in range(centres.shape[1]):
        centres[target, i] += share * (centres[source, i] - centres[target, i])
    sizes[target] += sizes[source]


@nonallocating
def outside_evidence(
    structure: int,
    components: Components,
    clusters: Clusters,
    filled: int,
    first: int,
    second: int,
    rate: Array,
) -> int:
    """Write the rate of a precision's law before two clusters are seen, and return its degrees.

    That law is the prior, unless the precision is tied to those of the other clusters.
    """
    copy_lower(components.rate, rate)
    degrees = 0
    for k in range(filled if structure == TIED else 0):
        if k in (first, second):
            continue
        degrees += int(clusters.sizes[k])
        for i in range(len(rate)):
            pull = clusters.sizes[k] * (clusters.centres[k, i] - components.means[k, i])
            for j in range(i + 1):
                offset = pull * (clusters.centres[k, j] - components.means[k, j])
                rate[i, j] += (clusters.scatters[k, i, j] + offset) / 2
    return degrees


@nonallocating
def condition_precision(
    structure: int, clusters: Clusters, k: int, partner: int, rate: Array, degrees: int
) -> float:
    """Store the law of a cluster's precision, and return the log determinant of its rate.

    The rows of `partner` count too if it is another cluster and the precision is tied.
    """
    pooled = structure == TIED and partner != k
    for i in range(len(rate)):
        for j in range(i + 1):
            scatter = clusters.scatters[k, i, j]
            if pooled:
                scatter += clusters.scatters[partner, i, j]
            clusters.rate_whiteners[k, i, j] = rate[i, j] + scatter / 2
    degrees += int(clusters.sizes[k]) - 1
    clusters.degrees[k] = degrees + (int(clusters.sizes[partner]) - 1 if pooled else 0)
    return whiten_rate(structure, clusters.rate_whiteners[k])


@nonallocating
def propose_component(
    rng: Generator, prior: Prior, components: Components, clusters: Clusters, k: int, slot: int
) -> float:
    """Draw parameters for cluster `k` into `slot`, and return the log prior of their mean."""
    whitener, mean = components.whiteners[slot], components.means[slot]
    shape = prior.shape + clusters.degrees[k] / 2
    draw_wishart(rng, prior.structure, shape, clusters.rate_whiteners[k], whitener)
    draw_normal(rng, clusters.centres[k], whitener, 1 / math.sqrt(clusters.sizes[k]), mean)
    return log_mean_prior(mean)


@nonallocating
def update_components(
    rng: Generator,
    prior: Prior,
    components: Components,
    clusters: Clusters,
    filled: int,
    rate: Array,
) -> None:
    """Update the mean and the precision of each component that holds rows."""
    for turn in range(filled):
        # Updates of a tied precision do not commute, and the clusters' order is not random.
        k = int(rng.random() * filled) if prior.structure == TIED else turn
        degrees = outside_evidence(prior.structure, components, clusters, filled, k, k, rate)
        condition_precision(prior.structure, clusters, k, k, rate, degrees)
        proposed = propose_component(
            rng, prior, components, clusters, k, len(clusters.sizes) + WHOLE
        )
        if accepts(rng, proposed - log_mean_prior(components.means[k])):
            copy_component(components, len(clusters.sizes) + WHOLE, k)
            for other in range(filled if prior.structure == TIED else 0):
                copy_lower(components.whiteners[k], components.whiteners[other])


@nonallocating
def draw_from_prior(
    rng: Generator, prior: Prior, components: Components, k: int, rate_whitener: Array
) -> None:
    """Draw a component that holds no rows."""
    for i in range(components.means.shape[1]):
        components.means[k, i] = rng.standard_normal()
    if prior.structure == TIED:
        copy_lower(components.whiteners[0], components.whiteners[k])
    else:
        draw_wishart(rng, prior.structure, prior.shape, rate_whitener, components.whiteners[k])


@nonallocating
def _log_determinant(matrix: Array, floor: Array, floors: float, work: Array) -> float:
    """Return `log |matrix + floors * diag(floor)|`, which is not finite unless it is definite."""
    copy_lower(matrix, work)
    for i in range(len(work)):
        work[i, i] += floors * floor[i]
    return 2 * cholesky(work, work)


@nonallocating
def _stretch_excess(
    rng: Generator,
    prior: Prior,
    excess: Array,
    power: float,
    pull: Array,
    trial: Array,
    work: Array,
) -> None:
    """Rescale the excess along a random direction, in a walk that no linear map alters."""
    size = len(excess)
    log_ratio = -power * _log_determinant(excess, prior.floor, 1.0, work)
    log_ratio -= prior.hyper_shape * _log_determinant(excess, prior.floor, 0.0, work)
    # The direction is the Cholesky factor, now in `work`, times a point of the unit sphere.
    axis, length = int(rng.random() * size), 0.0
    for j in range(size):
        noise = rng.standard_normal() if prior.structure < DIAGONAL else 1.0 * (j == axis)
        length += noise * noise
        for i in range(j, size):
            work[i, 0] = work[i, j] * noise + (work[i, 0] if j else 0.0)
    change = math.expm1(rng.standard_normal() * (0.3 + 2 * rng.random()))
    for i in range(size):
        for j in range(i + 1):
            along = (
                excess[i, j] if prior.structure == SPHERICAL else work[i, 0] * work[j, 0] / length
            )
            trial[i, j] = excess[i, j] + change * along
            log_ratio -= change * along * pull[i, j] * (1 if i == j else 2)
    log_ratio += power * _log_determinant(trial, prior.floor, 1.0, work)
    log_ratio += prior.hyper_shape * _log_determinant(trial, prior.floor, 0.0, work)
    if accepts(rng, log_ratio):
        copy_lower(trial, excess)


@nonallocating
def update_rate(
    rng: Generator, prior: Prior, components: Components, filled: int, matrices: Array
) -> None:
    """Update the rate given the precisions that hold rows. `matrices[0]` ends as its whitener."""
    work, pull, trial, root = matrices[0], matrices[1], matrices[2], matrices[3]
    excess, floor, size = components.excess, prior.floor, len(prior.floor)
    precisions = 1 if prior.structure == TIED else filled
    power = precisions * prior.shape
    set_diagonal(pull, prior.hyper_rate)
    for k in range(precisions):
        add_gram(components.whiteners[k], pull)

    # Propose from the conditional law that the rate would have if there were no floor.
    copy_lower(pull, work)
    whiten_rate(prior.structure, work)
    draw_wishart(rng, prior.structure, prior.hyper_shape + power, work, root)
    set_diagonal(trial, 0.0)
    add_gram(root, trial)
    for i in range(size):
        trial[i, i] -= floor[i]
    gain = _log_determinant(trial, floor, 0.0, work)
    if math.isfinite(gain):
        gain -= _log_determinant(trial, floor, 1.0, work)
        gain += _log_determinant(excess, floor, 1.0, work)
        gain -= _log_determinant(excess, floor, 0.0, work)
        volume = 1 / size if prior.structure == SPHERICAL else 1.0
        if prior.structure < DIAGONAL:
            volume = (size + 1) / 2
        if accepts(rng, (prior.hyper_shape - volume) * gain):
            copy_lower(trial, excess)
    else:
        # Whether the proposal falls below the floor is independent of the current rate.
        for _ in range(2 + size):
            _stretch_excess(rng, prior, excess, power, pull, trial, work)

    copy_lower(excess, components.rate)
    for i in range(size):
        components.rate[i, i] += floor[i]
    copy_lower(components.rate, work)
    whiten_rate(prior.structure, work)
