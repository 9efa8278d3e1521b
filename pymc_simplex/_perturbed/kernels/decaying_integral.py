"""The running integral of a smooth function under an exponential kernel, on an even grid.

    g(t) = integral up to t of v(s) exp(-rate (t - s)) ds

From one node to the next, g decays and gains a short filter of v. The filter integrates the kernel
exactly, so the grid need only resolve v, however great the rate. There is one row in each lane.
"""

import numpy as np
from numpy.polynomial import polynomial

from pymc_simplex._compile.elementary import exp
from pymc_simplex._compile.jit import inline, nonallocating
from pymc_simplex._compile.lanes import Lanes, load, maximum, minimum, repeat, store, where

#: The filter reads this many nodes on each side of a step.
REACH = 8
TAPS = 2 * REACH


def _lagrange_basis(reach: int) -> np.ndarray:
    """Return a row of coefficients for each node, in powers of the distance to the step's end."""
    nodes = np.arange(reach, -reach, -1)
    others = [nodes[nodes != node] for node in nodes]
    return np.array(
        [polynomial.polyfromroots(o) / np.prod(n - o) for n, o in zip(nodes, others, strict=True)]
    )


def _plain_weights(reach: int) -> np.ndarray:
    return _lagrange_basis(reach) @ (1 / np.arange(1, 2 * reach + 1))


_BASIS = _lagrange_basis(REACH)
# What the outermost nodes add to the filter without a kernel, from the step outwards.
_LAST_TERM = tuple((_plain_weights(REACH) - np.pad(_plain_weights(REACH - 1), 1))[REACH:])


@nonallocating
def write_filter(rate: Lanes, weights: np.ndarray, moments: np.ndarray) -> None:
    """Write the weights for a rate in units of the spacing, and after them one step's decay."""
    # Moment m is the integral of r^m exp(-rate r) over one step. Its recurrence is stable downwards
    # for a small rate, and upwards for a large one.
    decay, small, unit = exp(-rate), minimum(rate, 2.0), 1.0 / maximum(rate, 2.0)
    moment = repeat(0.0)
    for power in range(2 * TAPS, 0, -1):
        moment = (small * moment + decay) * (1 / power)
        store(moments, (min(power, TAPS) - 1, 0), moment)
    for power in range(TAPS):
        moment = ((power * moment if power else repeat(1.0)) - decay) * unit
        store(moments, (power, 0), where(rate < 2.0, load(moments, (power, 0)), moment))
    for tap in range(TAPS):
        weight = repeat(0.0)
        for power in range(TAPS):
            weight += _BASIS[tap, power] * load(moments, (power, 0))
        store(weights, (tap, 0), weight)
    store(weights, (TAPS, 0), decay)


@inline
def run(
    weights: np.ndarray, values: np.ndarray, shift: int, nodes: range, running: np.ndarray
) -> None:
    """Write the integral at these nodes, which run up or down. Node n's value is at n + shift.

    The nodes are taken in pairs, which halves the loads, so one more may be written.
    """
    step, decay, integral = nodes.step, load(weights, (TAPS, 0)), repeat(0.0)
    for node in range(nodes.start, nodes.stop, 2 * step):
        first = second = repeat(0.0)
        at = node + shift - (REACH - 1) * step
        value = load(values, (at, 0))
        for tap in range(TAPS):
            weight, following = load(weights, (tap, 0)), load(values, (at + (tap + 1) * step, 0))
            first, second, value = first + weight * value, second + weight * following, following
        store(running, (node, 0), integral)
        integral = decay * integral + first
        store(running, (node + step, 0), integral)
        integral = decay * integral + second


@inline
def last_term(values: np.ndarray, at: int) -> Lanes:
    """Overestimate the filter's error, in units of the values, on the step up from this one."""
    term = repeat(0.0)
    for d in range(REACH):
        term += _LAST_TERM[d] * (load(values, (at - d, 0)) + load(values, (at + 1 + d, 0)))
    return term
