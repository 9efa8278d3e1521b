"""What the Gaussian mixture's sampler knows and updates, all in standardised units.

`W(shape, rate)` is the Wishart with density proportional to
`|X|^(shape - (D + 1) / 2) exp(-trace(rate X))`. For diagonal or spherical covariances it is
the matching gamma law: D independent ones, or one with D times the shape and the rate's trace.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pymc_simplex._compile.linalg import Array

FULL, TIED, DIAGONAL, SPHERICAL = range(4)
SPLIT, MERGE, BIRTH, DEATH = range(4)
# Component arrays end in slots for proposals. These are their positions, counted from the end.
LEFT, RIGHT, WHOLE = -3, -2, -1
SPARE_SLOTS = 3


class Prior(NamedTuple):
    """`mean ~ N(0, I)`, `precision ~ W(shape, floor + excess)`, `excess ~ W(hyper_shape, ...)`."""

    structure: int
    shape: float
    hyper_shape: float
    hyper_rate: float
    floor: Array  # (D,), the diagonal
    log_gammas: Array  # [j] is the log normaliser of W(shape + j / 2, I)


class CountPrior(NamedTuple):
    """The prior on the count, in the forms that the moves need. Index 0 stands for one."""

    log_birth_odds: Array  # [k - 1] compares the weights' density for k + 1 components and for k
    log_split_odds: Array  # [t - 1] compares partitions into t + 1 and t clusters, sizes apart
    cdf_given_filled: Array  # [t - 1, k - 1] is P(count <= k | t components hold rows)


class Rows(NamedTuple):
    """The data, with complete rows first and equal patterns of missing cells together."""

    size: int
    columns: Array  # (D, padded size); missing cells hold their latest draw
    missing: NDArray[np.bool_]  # (incomplete rows, D)
    pattern_starts: NDArray[np.int64]  # into `missing`, with its length last
    labels: Array  # (padded size,)


class Components(NamedTuple):
    """The parameters. Components that are on come first."""

    weights: Array
    means: Array
    whiteners: Array  # lower triangular, with precision = whitener.T @ whitener
    excess: Array
    rate: Array  # floor + excess


class Clusters(NamedTuple):
    """The moments of each component's rows, and the law of its precision given them."""

    sizes: Array
    centres: Array
    scatters: Array  # lower triangles only
    rate_whiteners: Array
    degrees: NDArray[np.int64]  # the precision's shape is the prior's plus half of this


class Scratch(NamedTuple):
    """Work space, so that no move allocates."""

    densities: Array  # (slots, padded size), each row of the data on a scale of its own
    log_scales: Array  # (padded size,)
    scales: Array  # (padded size,)
    trial_weights: Array  # (slots,)
    members: NDArray[np.int64]  # (size + 1,)
    sides: NDArray[np.int64]  # (size,)
    queues: Array  # (cap, D, WIDTH)
    queue_lengths: NDArray[np.int64]  # (cap,), all zero between uses
    block: Array  # (D, WIDTH), some rows of the data
    block_weights: Array  # (WIDTH + D,), and room for `add_block` to work in
    lines: Array  # (slots, WIDTH), numbers about the block's rows
    vector: Array  # (D,)
    matrices: Array  # (4, D, D)
