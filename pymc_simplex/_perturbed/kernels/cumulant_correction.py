"""What expectation propagation leaves out of a log-probability.

EP matches two moments of each variable. The rest is a series in their higher cumulants and in the
correlations Q of EP's Gaussian (Opper, Paquet and Winther 2013). The terms kept here are cycles:
the one with edges (p, q, r) is

    sum over i, j, k of  c[r + p](i) Q_ij^p  c[p + q](j) Q_jk^q  c[q + r](k) Q_ki^r,

with c[n] the nth standardised cumulant. Q has a zero diagonal, and its power 0 is all ones.
"""

from typing import NamedTuple

import numpy as np

from pymc_simplex._compile.jit import nonallocating, subroutine
from pymc_simplex._compile.lanes import WIDTH, Lanes, load, repeat, store
from pymc_simplex._perturbed.kernels.lane_matrices import multiply_transposed
from pymc_simplex._perturbed.kernels.scratch import new_lanes
from pymc_simplex._perturbed.kernels.truncated_normal import HIGHEST

# The columns of the table from `correction_weights.list_edges`.
_WEIGHT, _LENGTH, _POWERS = range(3)


class Series(NamedTuple):
    """The series' arguments and its derivatives in them, for a problem in each lane."""

    #: Entry [i, n] is variable i's nth cumulant.
    cumulants: np.ndarray
    #: Entry [p] is Q with each entry raised to the power p.
    powers: np.ndarray
    cumulant_slopes: np.ndarray
    #: The derivative in Q, of which only the symmetric part off the diagonal has a meaning.
    correlation_slopes: np.ndarray
    #: Two matrices of scratch.
    path: np.ndarray
    weighted_path: np.ndarray


@subroutine
def new_series(size: int) -> Series:
    orders, square = (size, HIGHEST + 1, WIDTH), (size, size, WIDTH)
    return Series(
        new_lanes(size * (HIGHEST + 1)).reshape(orders),
        new_lanes(HIGHEST * size * size).reshape(HIGHEST, size, size, WIDTH),
        new_lanes(size * (HIGHEST + 1)).reshape(orders),
        new_lanes(size * size).reshape(square),
        new_lanes(size * size).reshape(square),
        new_lanes(size * size).reshape(square),
    )


@nonallocating
def sum_series(series: Series, size: int, edges: np.ndarray) -> Lanes:
    """Return the correction and write its derivatives, given the cumulants and `powers[1]`."""
    cumulants, powers, slopes = series.cumulants, series.powers, series.cumulant_slopes
    correction = zero = repeat(0.0)
    for i in range(size):
        for order in range(HIGHEST + 1):
            store(slopes, (i, order, 0), zero)
        for j in range(size):
            store(series.correlation_slopes, (i, j, 0), zero)
            correlation, entry = load(powers, (1, i, j, 0)), repeat(1.0)
            for power in range(HIGHEST):
                store(powers, (power, i, j, 0), entry)
                entry *= correlation
    for edge in edges:
        weight, own, last = edge[_WEIGHT], int(edge[_POWERS]), int(edge[_POWERS + 1])
        # The path runs from i, along all the cycle's other edges, to j.
        path, start_order = powers[last], own + last
        for position in range(2, int(edge[_LENGTH])):
            following = int(edge[_POWERS + position])
            for i in range(size):
                for j in range(size):
                    entry = load(path, (i, j, 0)) * load(cumulants, (j, last + following, 0))
                    store(series.weighted_path, (i, j, 0), entry)
            multiply_transposed(series.weighted_path, powers[following], size, series.path)
            path, last = series.path, following
        end_order, cycles = own + last, zero
        for i in range(size):
            start, of_start = weight * load(cumulants, (i, start_order, 0)), zero
            for j in range(size):
                end, rest = load(cumulants, (j, end_order, 0)), load(path, (i, j, 0))
                closed = rest * load(powers, (own, i, j, 0))
                of_start += closed * end
                # Each variable is an end of two edges, so each gives it half.
                store(
                    slopes,
                    (j, end_order, 0),
                    load(slopes, (j, end_order, 0)) + 0.5 * closed * start,
                )
                if own > 0:
                    slope = own * start * end * rest * load(powers, (own - 1, i, j, 0))
                    slope += load(series.correlation_slopes, (i, j, 0))
                    store(series.correlation_slopes, (i, j, 0), slope)
            store(
                slopes,
                (i, start_order, 0),
                load(slopes, (i, start_order, 0)) + 0.5 * weight * of_start,
            )
            cycles += start * of_start
        correction += cycles * (1 / edge[_LENGTH])
    return correction
