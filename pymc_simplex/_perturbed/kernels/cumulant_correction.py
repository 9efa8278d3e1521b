"""What expectation propagation leaves out of a log-probability.

EP matches two moments of each variable. The rest is a series in their higher cumulants and in the
correlations Q of EP's Gaussian (Opper, Paquet and Winther 2013). Each term here is a cycle of
variables, such as

    sum over i, j, k of  c[l](i) Q_ij^p  c[m](j) Q_jk^q  c[n](k) Q_ki^r,

with c[n] the nth standardised cumulant. Q has a zero diagonal, and its power 0 is all ones.
"""

from typing import NamedTuple

import numpy as np

from pymc_simplex._compile.jit import inline, nonallocating, subroutine
from pymc_simplex._compile.lanes import WIDTH, Lanes, load, repeat, store
from pymc_simplex._perturbed.kernels.lane_matrices import multiply_transposed
from pymc_simplex._perturbed.kernels.scratch import new_lanes
from pymc_simplex._perturbed.kernels.truncated_normal import HIGHEST

# The columns of the table from `correction_weights.list_edges`.
_WEIGHT, _VALUE_SHARE, _END_SHARE, _LENGTH, _STEPS = range(5)
# A path's edges have powers below this.
_PATH_POWERS = 4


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
        new_lanes(_PATH_POWERS * size * size).reshape(_PATH_POWERS, size, size, WIDTH),
        new_lanes(size * (HIGHEST + 1)).reshape(orders),
        new_lanes(size * size).reshape(square),
        new_lanes(size * size).reshape(square),
        new_lanes(size * size).reshape(square),
    )


@inline
def _add(array: np.ndarray, i: int, j: int, term: Lanes) -> None:
    store(array, (i, j, 0), load(array, (i, j, 0)) + term)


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
            for power in range(_PATH_POWERS):
                store(powers, (power, i, j, 0), entry)
                entry *= correlation
    for edge in edges:
        # A path runs from i, along all the cycle's other edges, to j. The last step closes it.
        weight, closing = edge[_WEIGHT], _STEPS + 2 * (int(edge[_LENGTH]) - 1)
        start_order, path = int(edge[_STEPS]), powers[int(edge[_STEPS + 1])]
        for step in range(_STEPS + 2, closing, 2):
            for i in range(size):
                for j in range(size):
                    entry = load(path, (i, j, 0)) * load(cumulants, (j, int(edge[step]), 0))
                    store(series.weighted_path, (i, j, 0), entry)
            multiply_transposed(
                series.weighted_path, powers[int(edge[step + 1])], size, series.path
            )
            path = series.path
        end_order, own_power, share = int(edge[closing]), int(edge[closing + 1]), edge[_END_SHARE]
        for i in range(size):
            start, of_start = weight * load(cumulants, (i, start_order, 0)), zero
            for j in range(size):
                end, correlation = load(cumulants, (j, end_order, 0)), load(powers, (1, i, j, 0))
                rest = load(path, (i, j, 0)) * load(powers, ((own_power - 1) % 3, i, j, 0))
                for _ in range((own_power - 1) // 3):
                    rest *= load(powers, (3, i, j, 0))
                of_start += rest * correlation * end
                _add(slopes, j, end_order, share * start * rest * correlation)
                _add(series.correlation_slopes, i, j, own_power * start * end * rest)
            _add(slopes, i, start_order, share * weight * of_start)
            correction += edge[_VALUE_SHARE] * start * of_start
    return correction
