"""A scale for each measurement that runs from linear to logarithmic.

A column's range is first mapped to t in [0, 1]. With the warp b, the components then see

    z = log(1 + (exp(b) - 1) t) / b,

less its value at the column's median. The slope at t = 0 is exp(b) times that at t = 1, and beyond
those ends z goes on in straight lines. For positive data, b = log(largest / smallest) gives their
logarithm; b = 0 leaves them as they are; and a negative b suits a long left tail.
"""

import math
from typing import NamedTuple

from pymc_simplex._compile.elementary import exp, log
from pymc_simplex._compile.jit import inline, nonallocating
from pymc_simplex._compile.lanes import WIDTH, Lanes, load, maximum, minimum, repeat, store, where
from pymc_simplex._compile.linalg import Array
from pymc_simplex._families.gaussian.kernels.rows import Rows

# A warp nearer to zero is taken as this, which spares the formula's limit a case of its own.
LEAST_WARP = 1e-6


class Scales(NamedTuple):
    """The warps, and the rows before warping."""

    warps: Array
    limits: Array  # (2, D), the least and the greatest warp
    directions: Array  # (D, D), the steps that the sampler tries, one in each row
    move_rate: float  # the share of the sweeps that try one
    medians: Array  # of t
    rounding: Array  # the variance with which each column's values of t are spread
    unwarped: Array  # (D, padded rows), t; a missing cell holds its latest draw
    previous_warps: Array  # working memory


@nonallocating
def _constants(scales: Scales, j: int) -> tuple[float, float, float]:
    """Return b, exp(b) - 1, and z at the median."""
    b = scales.warps[j] if abs(scales.warps[j]) > LEAST_WARP else LEAST_WARP
    return b, math.expm1(b), math.log1p(math.expm1(b) * scales.medians[j]) / b


@inline
def _clip(x: Lanes) -> Lanes:
    return minimum(maximum(x, 0.0), 1.0)


@nonallocating
def warp_column(scales: Scales, j: int, rows: Rows, counted: Array, log_slopes: Array) -> None:
    """Write z and its rounding to `rows`, and add log(dz / dt) where `counted` is positive."""
    b, growth, centre = _constants(scales, j)
    log_first_slope = math.log(growth / b)
    for at in range(0, rows.size, WIDTH):
        t = load(scales.unwarped, (j, at))
        stretch = 1.0 + growth * _clip(t)
        log_stretch = log(stretch)
        slope = growth / b / stretch
        store(rows.columns, (j, at), log_stretch * (1 / b) + slope * (t - _clip(t)) - centre)
        if len(rows.rounding):
            variance = scales.rounding[j] * load(rows.observed, (j, at))
            store(rows.rounding, (j, at), variance * slope * slope)
        log_slope = where(load(counted, at) > 0.0, log_first_slope - log_stretch, repeat(0.0))
        store(log_slopes, at, load(log_slopes, at) + log_slope)


@nonallocating
def unwarp_missing(scales: Scales, j: int, warped: Array, observed: Array) -> None:
    """Find t for the cells whose z has just been drawn."""
    b, growth, centre = _constants(scales, j)
    for at in range(0, len(warped), WIDTH):
        z = load(warped, at) + centre
        stretch = exp(b * _clip(z))
        t = (stretch - 1.0 + (z - _clip(z)) * b * stretch) * (1 / growth)
        known = load(observed, at) > 0.0
        store(scales.unwarped, (j, at), where(known, load(scales.unwarped, (j, at)), t))
