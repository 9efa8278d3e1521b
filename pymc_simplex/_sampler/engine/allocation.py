"""Allocating the rows of a cluster to two halves, by Dahl's (2003) sequential allocation.

Two rows start the halves. The others follow in random order, and each joins a half in proportion
to its size times its predictive density. Here they come in batches that grow with the halves, so
that the work is vector code and an allocation of n rows refits the halves only O(log n) times.
"""

import math

from numpy.random import Generator

from pymc_simplex._compile.elementary import exp
from pymc_simplex._compile.jit import nonallocating
from pymc_simplex._compile.lanes import WIDTH, load, maximum, minimum, repeat, store
from pymc_simplex._compile.linalg import Array
from pymc_simplex._sampler.engine.family import LEFT, Family
from pymc_simplex._sampler.engine.metropolis import pick
from pymc_simplex._sampler.engine.state import Allocation, Partition

# Bounded odds keep the product of a batch's probabilities above the smallest double.
_SUREST_LOGIT = 20.0


@nonallocating
def _list_members(
    rng: Generator, partition: Partition, first: int, second: int, allocation: Allocation
) -> int:
    """List the rows of one or two clusters, with the two that start in front, and count them."""
    members, size = allocation.members, 0
    for row in range(partition.n_rows):
        members[size] = row
        size += partition.labels[row] == first
    starts, ends = (0, 1), (size, size)
    if second != first:
        for row in range(partition.n_rows):
            members[size] = row
            size += partition.labels[row] == second
        starts, ends = (0, ends[0]), (ends[0], size)
    for place in range(2):
        chosen = starts[place] + pick(rng, ends[place] - starts[place])
        members[place], members[chosen] = members[chosen], members[place]
    return size


@nonallocating
def _take_batch(rng: Generator, allocation: Allocation, done: int, width: int, size: int) -> None:
    """Choose the next rows at random, unless they are the two that start."""
    members = allocation.members
    for place in range(done, done + width):
        chosen = place + (pick(rng, size - place) if done else 0)
        members[place], members[chosen] = members[chosen], members[place]
        allocation.batch[place - done] = members[place]


@nonallocating
def _choose_sides(
    rng: Generator, allocation: Allocation, done: int, width: int, labels: Array, right_label: int
) -> float:
    """Turn the two lines of log weights into indicators, and return the choice's probability."""
    lines, probability = allocation.lines, 1.0
    logit = load(lines, (1, 0)) - load(lines, (0, 0))
    store(lines, (0, 0), 1.0 / (1.0 + exp(-minimum(maximum(logit, -_SUREST_LOGIT), _SUREST_LOGIT))))
    for lane in range(width):
        rightward = lines[0, lane] if done else 1.0 * lane
        if right_label < 0:
            side = int(rng.random() < rightward)
        else:
            side = int(labels[allocation.batch[lane]] == right_label)
        probability *= rightward if side else 1 - rightward
        allocation.sides[done + lane], lines[0, lane], lines[1, lane] = side, 1 - side, side
    for lane in range(width, WIDTH):
        lines[0, lane] = lines[1, lane] = 0.0
    return probability


@nonallocating
def allocate_rows(
    rng: Generator,
    family: Family,
    partition: Partition,
    allocation: Allocation,
    first: int,
    second: int,
    lowest: float,
) -> float:
    """Allocate rows to LEFT and RIGHT, and return the log probability of the allocation.

    The rows of one cluster are allocated at random. Those of two are allocated as they lie, and the
    work stops once the log probability is below `lowest`.
    """
    size, sizes = _list_members(rng, partition, first, second, allocation), partition.sizes
    for side in range(2):
        family.clear_statistics(LEFT + side)
        sizes[LEFT + side] = 0.0
    done, refit_at, log_probability = 0, 2, 0.0
    while done < size and log_probability >= lowest:
        if done == refit_at:
            refit_at = min(size, done + max(1, done // 2))
            for side in range(2):
                family.prepare_predictive(LEFT + side)
        width = min(WIDTH, refit_at - done)
        _take_batch(rng, allocation, done, width, size)
        family.load_batch(allocation.batch)
        if done:
            for side in range(2):
                store(allocation.lines, (side, 0), repeat(math.log(sizes[LEFT + side] + 1)))
                family.add_log_predictive(LEFT + side, allocation.batch, allocation.lines[side])
        right_label = -1 if second == first else second
        chance = _choose_sides(rng, allocation, done, width, partition.labels, right_label)
        for side in range(2):
            joined = 0.0
            for lane in range(width):
                joined += allocation.lines[side, lane]
            if joined:
                sizes[LEFT + side] += joined
                family.add_rows(LEFT + side, allocation.batch, allocation.lines[side])
        log_probability += math.log(chance)
        done += width
    return log_probability
