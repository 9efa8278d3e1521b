"""The part of a chain's state that is the same for every family."""

from typing import NamedTuple

import numpy as np

from pymc_simplex._compile.blocks import aligned_zeros
from pymc_simplex._compile.lanes import WIDTH
from pymc_simplex._compile.linalg import Array, Indices
from pymc_simplex._sampler.engine.family import SPARE_SLOTS

SPLIT, MERGE, BIRTH, DEATH = range(4)
TRIED, ACCEPTED = range(2)


class Partition(NamedTuple):
    """Which component holds each row."""

    n_rows: int
    labels: Array  # whole numbers, kept as floats so that vector code can compare them
    sizes: Array  # the number of rows in each slot


class Densities(NamedTuple):
    """The density of row i under component k is `table[k, i] * exp(log_scales[i])`."""

    n_rows: int
    table: Array
    log_scales: Array
    scales: Array  # exp(log_scales), relative to the largest of them
    mixture: Array  # each row's sum of weight * table, when the labels were last drawn
    proposed_weights: Array


class Allocation(NamedTuple):
    """The rows of a split or merge in the order that they are allocated, and the side of each."""

    members: Indices
    sides: Indices  # 0 for LEFT and 1 for RIGHT
    batch: Indices
    lines: Array  # (2, WIDTH), a number for each side and each row of the batch


class State(NamedTuple):
    """The weights, with those that are positive first, and the moves' working memory."""

    weights: Array
    partition: Partition
    densities: Densities
    allocation: Allocation
    tally: Array  # [move, TRIED or ACCEPTED]


def padded_length(n_rows: int) -> int:
    """Round up to whole vectors."""
    return n_rows + -n_rows % WIDTH


def new_state(n_rows: int, cap: int) -> State:
    """Allocate the state of a mixture of at most `cap` components."""
    padded = padded_length(n_rows)
    table, (log_scales, scales, mixture) = aligned_zeros(cap, padded), aligned_zeros(3, padded)
    members, sides, batch = (np.zeros(size, "int64") for size in (padded + 1, padded, WIDTH))
    return State(
        np.zeros(cap),
        Partition(n_rows, aligned_zeros(padded), np.zeros(cap + SPARE_SLOTS)),
        Densities(n_rows, table, log_scales, scales, mixture, np.zeros(cap)),
        Allocation(members, sides, batch, aligned_zeros(2, WIDTH)),
        np.zeros((4, 2)),
    )
