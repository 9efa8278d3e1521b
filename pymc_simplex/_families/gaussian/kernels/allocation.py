"""The density of each row under each component, and the draw of which component holds it."""

import math

import numpy as np
from numpy.random import Generator

from pymc_simplex._compile.elementary import exp
from pymc_simplex._compile.jit import nonallocating
from pymc_simplex._compile.lanes import (
    WIDTH,
    lane_numbers,
    load,
    maximum,
    minimum,
    repeat,
    store,
    total,
    where,
)
from pymc_simplex._compile.linalg import Array
from pymc_simplex._families.gaussian.kernels.mixture_state import (
    Clusters,
    Components,
    Rows,
    Scratch,
)
from pymc_simplex._families.gaussian.kernels.parameters import clear_cluster
from pymc_simplex._families.gaussian.kernels.wishart import add_gram, set_diagonal
from pymc_simplex._mixture.kernels.gaussian import log_densities

# A newborn component may beat all others at some row by more than a double can hold.
_LARGEST_EXPONENT = 600.0


@nonallocating
def _eliminate(whitener: Array, missing: Array, work: Array) -> float:
    """Integrate the missing features out of a precision, and return the log of the integral.

    The rows of `work` for observed features end as their marginal precision. The row for a
    missing one is its row of the precision once the missing features before it are gone.
    """
    set_diagonal(work, 0.0)
    add_gram(whitener, work)
    for i in range(len(work)):
        for j in range(i):
            work[j, i] = work[i, j]
    log_integral = 0.0
    for pivot in range(len(work)):
        if missing[pivot]:
            log_integral += math.log(2 * math.pi / work[pivot, pivot]) / 2
            for i in range(len(work)):
                if i > pivot or not missing[i]:
                    ratio = work[i, pivot] / work[pivot, pivot]
                    for j in range(len(work)):
                        work[i, j] -= ratio * work[pivot, j]
    return log_integral


@nonallocating
def fill_log_densities(
    rows: Rows, mean: Array, whitener: Array, out: Array, k: int, vector: Array, work: Array
) -> float:
    """Fill `out[k]` with the log density of what is observed, and return that at the mean."""
    log_peak = -len(mean) * math.log(2 * math.pi) / 2
    for i in range(len(mean)):
        log_peak += math.log(whitener[i, i])
    complete = rows.size - len(rows.missing)
    log_densities(rows.columns, complete, mean, whitener, log_peak, out, k)
    for pattern in range(len(rows.pattern_starts) - 1):
        missing = rows.missing[rows.pattern_starts[pattern]]
        marginal_peak = log_peak + _eliminate(whitener, missing, work)
        for offset in range(rows.pattern_starts[pattern], rows.pattern_starts[pattern + 1]):
            square = 0.0
            for i in range(len(mean)):
                vector[i] = 0.0 if missing[i] else rows.columns[i, complete + offset] - mean[i]
                below = 0.0
                for j in range(i):
                    below += work[i, j] * vector[j]
                square += vector[i] * (2 * below + work[i, i] * vector[i])
            out[k, complete + offset] = marginal_peak - square / 2
    return log_peak


@nonallocating
def rescale_densities(densities: Array, k: int, log_scales: Array, size: int) -> None:
    """Turn the log densities in `densities[k]` into densities, each on its row's scale."""
    for at in range(0, size, WIDTH):
        exponent = load(densities, (k, at)) - load(log_scales, at)
        store(densities, (k, at), exp(minimum(_LARGEST_EXPONENT, exponent)))


@nonallocating
def fill_densities(rows: Rows, components: Components, count: int, scratch: Scratch) -> float:
    """Tabulate the densities relative to each row's largest, and return the highest log peak.

    `scratch.scales` ends as that largest density over the peak, or 0 for an incomplete row.
    """
    densities, log_top = scratch.densities, -math.inf
    for k in range(count):
        mean, whitener = components.means[k], components.whiteners[k]
        work = scratch.matrices[1]
        log_peak = fill_log_densities(rows, mean, whitener, densities, k, scratch.vector, work)
        log_top = max(log_top, log_peak)
    for at in range(0, rows.size, WIDTH):
        log_scale = repeat(-math.inf)
        for k in range(count):
            log_scale = maximum(load(densities, (k, at)), log_scale)
        store(scratch.log_scales, at, log_scale)
        complete = lane_numbers() < rows.size - len(rows.missing) - at
        store(scratch.scales, at, where(complete, exp(log_scale - log_top), 0.0))
    for k in range(count):
        rescale_densities(densities, k, scratch.log_scales, rows.size)
    return log_top


@nonallocating
def draw_labels(rng: Generator, rows: Rows, weights: Array, densities: Array, count: int) -> None:
    """Draw the component of each row."""
    for row in range(rows.size):
        rows.labels[row] = rng.random()
    for at in range(0, rows.size, WIDTH):
        mixture = repeat(0.0)
        for k in range(count):
            mixture += weights[k] * load(densities, (k, at))
        rest, label = load(rows.labels, at) * mixture, repeat(0.0)
        for k in range(count - 1):
            rest -= weights[k] * load(densities, (k, at))
            label += where(rest >= 0.0, 1.0, 0.0)
        store(rows.labels, at, label)


@nonallocating
def draw_missing(
    rng: Generator, rows: Rows, components: Components, count: int, vector: Array, work: Array
) -> None:
    """Draw the missing cells given the labels. They live only until the next draw of labels."""
    complete = rows.size - len(rows.missing)
    for pattern in range(len(rows.pattern_starts) - 1):
        first, last = rows.pattern_starts[pattern], rows.pattern_starts[pattern + 1]
        missing = rows.missing[first]
        for k in range(count):
            ready = False
            for row in range(complete + first, complete + last):
                if rows.labels[row] != k:
                    continue
                if not ready:
                    _eliminate(components.whiteners[k], missing, work)
                    ready = True
                for i in range(len(vector)):
                    vector[i] = 0.0 if missing[i] else rows.columns[i, row] - components.means[k, i]
                for i in range(len(vector) - 1, -1, -1):
                    if missing[i]:
                        rest = rng.standard_normal() * math.sqrt(work[i, i])
                        for j in range(len(vector)):
                            rest -= work[i, j] * vector[j]
                        vector[i] = rest / work[i, i]
                        rows.columns[i, row] = components.means[k, i] + vector[i]


@nonallocating
def add_block(clusters: Clusters, k: int, block: Array, weights: Array) -> None:
    """Add a block's rows to a cluster's moments. A weight is 1, 0, or -1 to remove a row."""
    centre, scatter, before = clusters.centres[k], clusters.scatters[k], clusters.sizes[k]
    clusters.sizes[k] += total(load(weights, 0))
    shifts = weights[WIDTH:]
    for i in range(len(centre)):
        shifts[i] = total(load(weights, 0) * (load(block, (i, 0)) - centre[i])) / clusters.sizes[k]
        centre[i] += shifts[i]
        weighted = load(weights, 0) * (load(block, (i, 0)) - centre[i])
        for j in range(i + 1):
            within = total(weighted * (load(block, (j, 0)) - centre[j]))
            scatter[i, j] += within + before * shifts[i] * shifts[j]


@nonallocating
def measure_clusters(rows: Rows, clusters: Clusters, count: int, scratch: Scratch) -> None:
    """Compute the moments of each component's rows, which queue up in a block of its own."""
    queues, lengths, weights = scratch.queues, scratch.queue_lengths, scratch.block_weights
    for k in range(count):
        clear_cluster(clusters, k)
    store(weights, 0, repeat(1.0))
    for row in range(rows.size):
        # Unsigned indices spare the test for a negative one.
        label = int(rows.labels[row])
        queue, lane = np.uintp(label), np.uintp(lengths[label])
        for i in range(len(rows.columns)):
            queues[queue, i, lane] = rows.columns[i, row]
        lengths[queue] += 1
        if lengths[queue] == WIDTH:
            add_block(clusters, label, queues[queue], weights)
            lengths[queue] = 0
    for k in range(count):
        if lengths[k] > 0:
            store(weights, 0, where(lane_numbers() < lengths[k], 1.0, 0.0))
            add_block(clusters, k, queues[k], weights)
            lengths[k] = 0
