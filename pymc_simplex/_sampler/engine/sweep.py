"""Whole sweeps of the sampler."""

from typing import NamedTuple

from numpy.random import Generator

from pymc_simplex._compile.jit import nonallocating
from pymc_simplex._compile.linalg import fill
from pymc_simplex._sampler.engine.birth_death import births_and_deaths
from pymc_simplex._sampler.engine.count import CountPrior, draw_count, draw_weights
from pymc_simplex._sampler.engine.family import Family, plain_int
from pymc_simplex._sampler.engine.labels import count_rows, draw_labels, rescale
from pymc_simplex._sampler.engine.split_merge import remove_cluster, split_or_merge
from pymc_simplex._sampler.engine.state import State


class Schedule(NamedTuple):
    """The work of one draw: a number of sweeps, and how often each sweep tries each move."""

    sweeps: int
    births: int  # or deaths
    splits: int  # or merges


def run_sweeps(
    rng: Generator,
    family: Family,
    prior: CountPrior,
    state: State,
    count: int,
    schedule: Schedule,
    starts_from_labels: bool,
    draws_unused: bool,
) -> tuple[int, int]:
    """Update the state in place, and return how many components are on and how many hold rows.

    A family compiles this for itself with `kernel_for`. With `draws_unused`, the components that
    are off end as draws from the prior.
    """
    # A kernel counts references to every array that it touches, which is slow to compile.
    return _sweeps(rng, family, prior, state, count, schedule, starts_from_labels, draws_unused)


@nonallocating
def _sweeps(
    rng: Generator,
    family: Family,
    prior: CountPrior,
    state: State,
    count: int,
    schedule: Schedule,
    starts_from_labels: bool,
    draws_unused: bool,
) -> tuple[int, int]:
    weights, partition, densities, allocation, tally = state
    labels, filled = partition.labels, count
    family.prepare()
    for sweep in range(schedule.sweeps):
        is_start = starts_from_labels and sweep == 0
        if not is_start:
            for k in range(count):
                fill(densities.table[k], 0.0)
                family.add_log_densities(k, densities.table[k])
            log_unit = rescale(densities, count)
            count = births_and_deaths(
                rng, family, prior, densities, log_unit, weights, count, schedule.births, tally
            )
            draw_labels(rng, densities, weights, count, partition)
            family.draw_latent(rng, labels, count)
        count_rows(partition, count)
        family.measure(labels, count)

        # Until the count is drawn again, it, the weights and the empty components are summed out.
        filled = count
        for k in range(count - 1, -1, -1):
            if partition.sizes[k] == 0:
                filled -= 1
                remove_cluster(family, partition, k, filled)
        if is_start:
            for k in range(filled):
                family.begin_move(k, k, plain_int(0))
                family.log_evidence(k)
                family.propose(rng, k)
        else:
            for _ in range(schedule.splits):
                filled = split_or_merge(rng, family, prior, partition, allocation, filled, tally)
        family.update(rng, labels, filled)

        count = draw_count(rng, prior, filled)
        is_last = sweep == schedule.sweeps - 1
        for k in range(filled, len(weights) if draws_unused and is_last else count):
            family.draw_from_prior(rng, k)
        draw_weights(rng, prior.concentration, partition.sizes, filled, count, weights)
    return count, filled
