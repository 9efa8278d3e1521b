"""The weighted means and scatter matrices of the rows in each slot."""

from typing import NamedTuple

import numpy as np

from pymc_simplex._compile.blocks import aligned_zeros
from pymc_simplex._compile.jit import nonallocating
from pymc_simplex._compile.lanes import WIDTH, lane_numbers, load, store, total, where
from pymc_simplex._compile.linalg import Array, Indices, fill
from pymc_simplex._families.gaussian.kernels.rows import Rows
from pymc_simplex._families.gaussian.kernels.wishart import set_diagonal


class Moments(NamedTuple):
    """The sufficient statistics, and working memory."""

    sizes: Array  # the number of rows with a positive weight
    masses: Array  # the sum of the weights
    centres: Array
    scatters: Array  # lower triangles of the sums of weight * (row - centre) (row - centre)'
    queues: Array  # (slots, D + 1, WIDTH), the rows that wait to be added, and their weights
    queue_lengths: Indices
    shifts: Array  # (D,)


def new_moments(slots: int, features: int) -> Moments:
    """Allocate the moments of empty slots."""
    shapes = [(), (), (features,), (features, features)]
    queues, lengths = aligned_zeros(slots, features + 1, WIDTH), np.zeros(slots, "int64")
    sizes, masses, centres, scatters = (np.zeros((slots, *shape)) for shape in shapes)
    return Moments(sizes, masses, centres, scatters, queues, lengths, np.zeros(features))


@nonallocating
def clear_moments(moments: Moments, k: int) -> None:
    """Forget a slot's rows."""
    moments.sizes[k] = moments.masses[k] = 0.0
    fill(moments.centres[k], 0.0)
    set_diagonal(moments.scatters[k], 0.0)


@nonallocating
def add_moments(moments: Moments, source: int, target: int) -> None:
    """Add the rows of one slot to another (Chan, Golub and LeVeque 1979)."""
    masses, centres, scatters = moments.masses, moments.centres, moments.scatters
    if masses[source] == 0:
        return
    share = masses[source] / (masses[source] + masses[target])
    for i in range(centres.shape[1]):
        factor = share * masses[target] * (centres[source, i] - centres[target, i])
        for j in range(i + 1):
            between = factor * (centres[source, j] - centres[target, j])
            scatters[target, i, j] += scatters[source, i, j] + between
    for i in range(centres.shape[1]):
        centres[target, i] += share * (centres[source, i] - centres[target, i])
    masses[target] += masses[source]
    moments.sizes[target] += moments.sizes[source]


@nonallocating
def add_block(moments: Moments, k: int, block: Array, weights: Array) -> None:
    """Add the rows of a block, with these weights, to a slot."""
    centre, scatter, shifts = moments.centres[k], moments.scatters[k], moments.shifts
    before, added = moments.masses[k], total(load(weights, 0))
    if added == 0:
        return
    moments.masses[k] += added
    moments.sizes[k] += total(where(load(weights, 0) > 0.0, 1.0, 0.0))
    for i in range(len(centre)):
        shifts[i] = total(load(weights, 0) * (load(block, (i, 0)) - centre[i])) / (before + added)
        centre[i] += shifts[i]
        weighted = load(weights, 0) * (load(block, (i, 0)) - centre[i])
        for j in range(i + 1):
            within = total(weighted * (load(block, (j, 0)) - centre[j]))
            scatter[i, j] += within + before * shifts[i] * shifts[j]


@nonallocating
def measure_moments(moments: Moments, rows: Rows, labels: Array, count: int, first: int) -> None:
    """Put the moments of `count` components in the slots from `first` on."""
    queues, lengths, features = moments.queues, moments.queue_lengths, len(rows.columns)
    for k in range(count):
        clear_moments(moments, first + k)
    for row in range(rows.size):
        # Unsigned indices spare the test for a negative one.
        label = int(labels[row])
        queue, lane = np.uintp(label), np.uintp(lengths[label])
        for i in range(features):
            queues[queue, i, lane] = rows.columns[i, row]
        queues[queue, features, lane] = rows.weights[row]
        for i in range(len(rows.rounding)):
            moments.scatters[first + label, i, i] += rows.weights[row] * rows.rounding[i, row]
        lengths[queue] += 1
        if lengths[queue] == WIDTH:
            add_block(moments, first + label, queues[queue], queues[queue, features])
            lengths[queue] = 0
    for k in range(count):
        weights = queues[k, features]
        store(weights, 0, where(lane_numbers() < lengths[k], load(weights, 0), 0.0))
        add_block(moments, first + k, queues[k], weights)
        lengths[k] = 0
