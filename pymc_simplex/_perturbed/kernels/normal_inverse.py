"""What the inverse needs of a race under normal noise, from an evenly spaced grid.

The integrals are those of `race.py`. Off the real line, |Phi(t + iy)| <= Phi(t) exp(y^2 / 2), and
the same holds for the density. So with a spacing h, the trapezoid rule's relative error is below
2 exp(-2 pi^2 / (h^2 sum_j scale_j^-2)), and there is no need to search for nodes.
"""

import math

import numpy as np

from pymc_simplex._compile.elementary import exp
from pymc_simplex._compile.jit import inline, nonallocating, subroutine
from pymc_simplex._compile.lanes import (
    WIDTH,
    Lanes,
    lane_numbers,
    largest,
    load,
    repeat,
    store,
    total,
)
from pymc_simplex._perturbed.kernels.noises import normal
from pymc_simplex._perturbed.kernels.race_readings import (
    LEVEL,
    MASS,
    SCALE,
    SCALE_GRADIENT,
    WEIGHT,
    X,
)
from pymc_simplex._perturbed.kernels.scratch import new_lanes

# Each of the three errors, from the spacing and from the two ends, is below exp(-_DIGITS).
_DIGITS = 31.0
_MOST_BLOCKS = 16
# Nothing here is kept as a logarithm, so rarer events are left to the adaptive rule.
_LEAST_LOG = -300.0
# What is kept of each entrant at the nodes: its standardised noise, its hazard, and h G dt.
_Z, _HAZARD, _DENSITY = range(3)


@subroutine
def new_readings(options: int) -> np.ndarray:
    return new_lanes(3 * _MOST_BLOCKS * options).reshape(3, _MOST_BLOCKS, options, WIDTH)


@inline
def _read_block(
    entrants: np.ndarray, count: int, t: Lanes, spacing: float, readings: np.ndarray, block: int
) -> float:
    """Read the noise at these nodes and add to the masses. Return G at the lowest node."""
    product, exponent = repeat(1.0), repeat(0.0)
    for j in range(count):
        unit = 1 / entrants[j, SCALE]
        z = (t - entrants[j, X]) * unit
        cdf, log_cdf, _, _, hazard = normal(z)
        product, exponent = product * cdf, exponent + log_cdf
        store(readings, (_Z, block, j, 0), z)
        store(readings, (_HAZARD, block, j, 0), hazard * unit)
    winning_cdf = product * exp(exponent)
    for j in range(count):
        density = spacing * winning_cdf * load(readings, (_HAZARD, block, j, 0))
        store(readings, (_DENSITY, block, j, 0), density)
        entrants[j, MASS] += total(density)
    return -largest(-winning_cdf)


@nonallocating
def measure_evenly(
    entrants: np.ndarray, count: int, target: np.ndarray, readings: np.ndarray, coupling: np.ndarray
) -> int:
    """Write the masses and their coupling, and count the blocks of nodes, or give 0 on failure.

    The grid's ends suit log-probabilities that are near `target`.
    """
    top, precision, least = -np.inf, 0.0, 0.0
    for j in range(count):
        x, scale = entrants[j, X], entrants[j, SCALE]
        top = max(top, x + scale * math.sqrt(2 * (_DIGITS - target[j])))
        precision, least = precision + 1 / scale**2, min(least, target[j])
        entrants[j, LEVEL] = entrants[j, MASS] = 0.0
    spacing, blocks, mass_below = math.pi * math.sqrt(2 / _DIGITS / precision), 0, 1.0
    while mass_below > math.exp(least - _DIGITS):
        if blocks == _MOST_BLOCKS or least < _LEAST_LOG:
            return 0
        t = top - spacing * (lane_numbers() + blocks * WIDTH)
        mass_below, blocks = _read_block(entrants, count, t, spacing, readings, blocks), blocks + 1
    for i in range(count):
        if not entrants[i, MASS] > 1e-3 * math.exp(target[i]):
            return 0
        for j in range(i):
            ties = repeat(0.0)
            for block in range(blocks):
                density = load(readings, (_DENSITY, block, i, 0))
                ties += density * load(readings, (_HAZARD, block, j, 0))
            coupling[i, j] = coupling[j, i] = total(ties)
    for i in range(count):
        unit = 1 / entrants[i, MASS]
        for j in range(count):
            coupling[i, j] *= unit
    return blocks


@nonallocating
def differentiate_in_scales(
    entrants: np.ndarray, count: int, readings: np.ndarray, blocks: int
) -> None:
    """Find the gradient of the weighted sum of the masses, as `race.differentiate` does."""
    for block in range(blocks):
        hazards = weighted = repeat(0.0)
        for j in range(count):
            hazard = load(readings, (_HAZARD, block, j, 0))
            hazards, weighted = hazards + hazard, weighted + entrants[j, WEIGHT] * hazard
        for j in range(count):
            gain = load(readings, (_DENSITY, block, j, 0)) * (
                entrants[j, WEIGHT] * hazards - weighted
            )
            entrants[j, SCALE_GRADIENT] += total(gain * load(readings, (_Z, block, j, 0)))
