"""Whole sweeps of the Gaussian mixture's sampler."""

from numpy.random import Generator

from pymc_simplex._compile.jit import kernel
from pymc_simplex._compile.linalg import Array, invert_lower
from pymc_simplex._families.gaussian.kernels.allocation import (
    draw_labels,
    draw_missing,
    fill_densities,
    measure_clusters,
)
from pymc_simplex._families.gaussian.kernels.birth_death import births_and_deaths
from pymc_simplex._families.gaussian.kernels.mixture_state import (
    FULL,
    Clusters,
    Components,
    CountPrior,
    Prior,
    Rows,
    Scratch,
)
from pymc_simplex._families.gaussian.kernels.parameters import (
    draw_from_prior,
    update_components,
    update_rate,
)
from pymc_simplex._families.gaussian.kernels.reassignment import reassign_rows
from pymc_simplex._families.gaussian.kernels.split_merge import remove_cluster, split_or_merge
from pymc_simplex._families.gaussian.kernels.wishart import copy_lower, whiten_rate


@kernel
def run_sweeps(
    rng: Generator,
    prior: Prior,
    count_prior: CountPrior,
    rows: Rows,
    components: Components,
    clusters: Clusters,
    scratch: Scratch,
    count: int,
    sweeps: int,
    births: int,
    splits: int,
    visits: int,
    tally: Array,
) -> tuple[int, int]:
    """Update the components in place, and return how many are on and how many hold rows.

    On entry and on return `components.whiteners` holds the Cholesky factors of the covariances.
    Row `move` of `tally` gains the number of that move's attempts and acceptances.
    """
    cap, filled = len(count_prior.log_birth_odds), count
    weights, rate_whitener, work = components.weights, scratch.matrices[0], scratch.matrices[1]
    for k in range(count):
        invert_lower(components.whiteners[k])
    copy_lower(components.rate, rate_whitener)
    whiten_rate(prior.structure, rate_whitener)

    for sweep in range(sweeps):
        log_top = fill_densities(rows, components, count, scratch)
        odds = count_prior.log_birth_odds
        count = births_and_deaths(
            rng, prior, odds, rows, components, count, log_top, births, scratch, tally
        )
        draw_labels(rng, rows, weights, scratch.densities, count)
        draw_missing(rng, rows, components, count, scratch.vector, work)
        measure_clusters(rows, clusters, count, scratch)

        # Until the count is drawn again, it, the weights and empty components are summed out.
        filled = count
        for k in range(count - 1, -1, -1):
            if clusters.sizes[k] == 0:
                filled -= 1
                remove_cluster(rows, components, clusters, k, filled)
        for _ in range(splits):
            odds = count_prior.log_split_odds
            filled = split_or_merge(
                rng, prior, odds, rows, components, clusters, filled, scratch, tally
            )
        if visits > 0 and filled > 1 and prior.structure == FULL:
            if not reassign_rows(rng, prior, rows, components, clusters, filled, visits, scratch):
                measure_clusters(rows, clusters, filled, scratch)
        else:
            update_components(rng, prior, components, clusters, filled, work)
        update_rate(rng, prior, components, filled, scratch.matrices)

        count, level = filled, rng.random()
        while count < cap and count_prior.cdf_given_filled[filled - 1, count - 1] <= level:
            count += 1
        for k in range(filled, count if sweep < sweeps - 1 else cap):
            draw_from_prior(rng, prior, components, k, rate_whitener)
        mass = 0.0
        for k in range(count):
            weights[k] = rng.standard_gamma(1.0 + (clusters.sizes[k] if k < filled else 0.0))
            mass += weights[k]
        for k in range(cap):
            weights[k] = weights[k] / mass if k < count else 0.0

    for k in range(cap):
        invert_lower(components.whiteners[k])
    return count, filled
