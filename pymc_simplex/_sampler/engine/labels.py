"""The density of each row under each component, and the draw of which component holds it."""

import math

from numpy.random import Generator

from pymc_simplex._compile.elementary import exp, log
from pymc_simplex._compile.jit import nonallocating
from pymc_simplex._compile.lanes import (
    WIDTH,
    lane_numbers,
    largest,
    load,
    maximum,
    minimum,
    repeat,
    store,
    total,
    where,
)
from pymc_simplex._compile.linalg import Array, fill
from pymc_simplex._sampler.engine.state import Densities, Partition

# A newborn component may beat all others at some row by more than a double can hold.
_LARGEST_EXPONENT = 600.0


@nonallocating
def exponentiate(densities: Densities, k: int) -> None:
    """Turn a line of log densities into densities, each on its row's scale."""
    for at in range(0, densities.n_rows, WIDTH):
        exponent = load(densities.table, (k, at)) - load(densities.log_scales, at)
        store(densities.table, (k, at), exp(minimum(_LARGEST_EXPONENT, exponent)))


@nonallocating
def rescale(densities: Densities, count: int) -> float:
    """Scale each row by its largest density, and return the log of the largest of all."""
    n_rows, highest = densities.n_rows, repeat(-math.inf)
    for at in range(0, n_rows, WIDTH):
        log_scale = repeat(-math.inf)
        for k in range(count):
            log_scale = maximum(load(densities.table, (k, at)), log_scale)
        store(densities.log_scales, at, log_scale)
        highest = maximum(where(lane_numbers() < n_rows - at, log_scale, -math.inf), highest)
    log_unit = largest(highest)
    for at in range(0, n_rows, WIDTH):
        store(densities.scales, at, exp(load(densities.log_scales, at) - log_unit))
    for k in range(count):
        exponentiate(densities, k)
    return log_unit


@nonallocating
def log_likelihood(densities: Densities, weights: Array, count: int) -> float:
    """Return the mixture's log-likelihood, less the rows' log scales."""
    running = repeat(0.0)
    for at in range(0, densities.n_rows, WIDTH):
        mixture = repeat(0.0)
        for k in range(count):
            mixture += weights[k] * load(densities.table, (k, at))
        running += where(lane_numbers() < densities.n_rows - at, log(mixture), 0.0)
    return total(running)


@nonallocating
def draw_labels(
    rng: Generator, densities: Densities, weights: Array, count: int, to: Partition
) -> None:
    """Draw the component of each row, in proportion to weight times density."""
    table = densities.table
    for row in range(to.n_rows):
        to.labels[row] = rng.random()
    for at in range(0, to.n_rows, WIDTH):
        mixture = repeat(0.0)
        for k in range(count):
            mixture += weights[k] * load(table, (k, at))
        store(densities.mixture, at, mixture)
        rest, label = load(to.labels, at) * mixture, repeat(0.0)
        for k in range(count - 1):
            rest -= weights[k] * load(table, (k, at))
            label += where(rest >= 0.0, 1.0, 0.0)
        store(to.labels, at, label)


@nonallocating
def count_rows(partition: Partition, count: int) -> None:
    """Compute the sizes from the labels."""
    fill(partition.sizes, 0.0)
    for at in range(0, partition.n_rows, WIDTH):
        labels = where(lane_numbers() < partition.n_rows - at, load(partition.labels, at), -1.0)
        for k in range(count):
            partition.sizes[k] += total(where(labels == k, 1.0, 0.0))


@nonallocating
def move_rows(partition: Partition, source: int, target: int) -> None:
    """Give every row of one component the label of another."""
    for at in range(0, partition.n_rows, WIDTH):
        labels = load(partition.labels, at)
        store(partition.labels, at, where(labels == source, target, labels))
