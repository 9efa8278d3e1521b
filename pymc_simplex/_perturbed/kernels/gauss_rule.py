"""A Gauss-Legendre rule on [0, 1] whose nodes fill one `Lanes`, with an estimate of its error.

The first and the last node have no weight. They watch for what lies past the outer Gauss nodes.
"""

import numpy as np
from numpy.polynomial import legendre

from pymc_simplex._compile.jit import inline
from pymc_simplex._compile.lanes import WIDTH, Lanes, load, total

_GAUSS_NODES, _GAUSS_WEIGHTS = legendre.leggauss(WIDTH - 2)
# The outer nodes stay just inside, since a density may jump at a panel's end.
_ALL_NODES = np.r_[1e-9 - 1, _GAUSS_NODES, 1 - 1e-9]


def _rule() -> np.ndarray:
    # The highest divided difference is zero for any polynomial that the nodes can represent.
    difference = 1 / np.prod(_ALL_NODES[:, None] - _ALL_NODES + np.eye(WIDTH), axis=1)
    difference /= np.abs(difference).sum()
    nodes, closed_nodes = (_ALL_NODES + 1) / 2, np.r_[0, (_GAUSS_NODES + 1) / 2, 1]
    weights = np.r_[0, _GAUSS_WEIGHTS / 2, 0]
    return np.array([nodes, closed_nodes, weights, difference, difference * _ALL_NODES])


def _running_weights() -> np.ndarray:
    basis = np.linalg.inv(legendre.legvander(_GAUSS_NODES, WIDTH - 3))
    from_start = legendre.legval(np.r_[-1, _GAUSS_NODES, 1], legendre.legint(basis, lbnd=-1)) / 2
    # Rounding must not leave anything at the start, where the integral may be far smaller.
    from_start[:, 0] = 0
    from_start = np.pad(from_start, [(1, 1), (0, 0)])
    return np.array([from_start, from_start[::-1, ::-1]])


#: The lines of `RULE`. `CLOSED_NODES` has its outer nodes at exactly 0 and 1.
NODES, CLOSED_NODES, WEIGHTS, _ODD_ROUGHNESS, _EVEN_ROUGHNESS = range(5)
RULE = _rule()
#: Entry [0, i, j] is node i's weight in the integral from 0 to node j, and [1, i, j] from it to 1.
RUNNING_WEIGHTS = _running_weights()


@inline
def integral(values: Lanes) -> float:
    return total(values * load(RULE, (WEIGHTS, 0)))


@inline
def roughness_of(values: Lanes) -> float:
    """Measure the last two terms of the polynomial through the values."""
    odd = total(values * load(RULE, (_ODD_ROUGHNESS, 0)))
    return abs(odd) + abs(total(values * load(RULE, (_EVEN_ROUGHNESS, 0))))


@inline
def likely_error(roughness: float, size: float, least_gain: float) -> float:
    """Estimate the error of an integral of this size.

    A Gauss rule has about twice the digits of the polynomial through its nodes. It is trusted to
    shrink the roughness by `least_gain` at most.
    """
    return roughness * (roughness / (roughness + size + 1e-300) + least_gain)
