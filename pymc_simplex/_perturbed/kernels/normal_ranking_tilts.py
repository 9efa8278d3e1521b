"""Roughly where each normal total lies, given their order. There is one row in each lane.

The constraint that total k exceeds total k + 1 can be written as exp(tilt * gap) times a one-sided
kernel exp(-tilt * gap). The first factor only moves the two normal densities, to the centres

    centre[k] = x[k] + scale[k]^2 * (tilt[k] - tilt[k - 1]).

Any tilts give the same probability. We take those at which the kernel's mean, 1 / tilt, equals the
gap between the centres. Each density then sits where its total is likely to be, and nothing steep
is left to integrate. This is the saddle point, and the curvature there gives each total's spread.
"""

import numpy as np

from pymc_simplex._compile.jit import inline, nonallocating
from pymc_simplex._compile.lanes import Lanes, any_of, load, maximum, minimum, repeat, sqrt, store
from pymc_simplex._perturbed.kernels.noises import normal

#: The first axis of `places`, whose second runs over the ranked entrants and then the unranked.
#: X and SCALE are given. The ranked entrant k's total is likely to lie between LOW and HIGH.
X, SCALE, X_GRADIENT, SCALE_GRADIENT, TILT, CENTRE, LOW, HIGH = range(8)
# A ranked entrant's own mean and variance, which for the last one allow for the unranked below it,
# and two lines of scratch for the tridiagonal solves.
_MEAN, _VARIANCE, _FACTOR, _CARRIED = range(8, 12)
FIELDS = 12
_MOST_STEPS = 50


@inline
def tilt_above(places: np.ndarray, k: int) -> Lanes:
    return load(places, (TILT, k - 1, 0)) if k else repeat(0.0)


@inline
def _centre(places: np.ndarray, k: int) -> Lanes:
    force = load(places, (TILT, k, 0)) - tilt_above(places, k)
    return load(places, (_MEAN, k, 0)) + load(places, (_VARIANCE, k, 0)) * force


@inline
def _absorb_unranked(places: np.ndarray, ranked: int, at: Lanes) -> None:
    """Approximate the last density times the unranked CDFs by a normal density, near this total."""
    precision = 1.0 / (load(places, (SCALE, ranked - 1, 0)) * load(places, (SCALE, ranked - 1, 0)))
    slope = (load(places, (X, ranked - 1, 0)) - at) * precision
    for k in range(ranked, places.shape[1]):
        unit = 1.0 / load(places, (SCALE, k, 0))
        z = (at - load(places, (X, k, 0))) * unit
        hazard = normal(z)[4]
        slope += hazard * unit
        precision += minimum(maximum(hazard * (z + hazard), 0.0), 1.0) * unit * unit
    store(places, (_MEAN, ranked - 1, 0), at + slope / precision)
    store(places, (_VARIANCE, ranked - 1, 0), 1.0 / precision)


@inline
def _newton_step(places: np.ndarray, ranked: int) -> Lanes:
    """Move the tilts towards the saddle point, and return the largest relative change."""
    factor = carried = change = largest_change = repeat(0.0)
    for k in range(ranked - 1):
        above, below = load(places, (_VARIANCE, k, 0)), load(places, (_VARIANCE, k + 1, 0))
        mean_gap = 1.0 / load(places, (TILT, k, 0))
        residual = mean_gap - (_centre(places, k) - _centre(places, k + 1))
        unit = 1.0 / (above * (1.0 - factor) + below + mean_gap * mean_gap)
        factor, carried = below * unit, (residual + above * carried) * unit
        store(places, (_FACTOR, k, 0), factor)
        store(places, (_CARRIED, k, 0), carried)
    for k in range(ranked - 2, -1, -1):
        change = load(places, (_CARRIED, k, 0)) + load(places, (_FACTOR, k, 0)) * change
        tilt = load(places, (TILT, k, 0))
        store(places, (TILT, k, 0), maximum(tilt + change, 0.25 * tilt))
        largest_change = maximum(abs(change) / tilt, largest_change)
    return largest_change


@inline
def _passed_on(precision: Lanes, tilt: Lanes) -> Lanes:
    """Return the precision that a total gives its neighbour, across a gap of variance tilt^-2."""
    return precision * tilt * tilt / (precision + tilt * tilt)


@inline
def _write_windows(places: np.ndarray, ranked: int, margin: float) -> Lanes:
    """Write each total's centre and window, and return the smallest standard deviation."""
    from_above, from_below, narrowest = repeat(0.0), repeat(0.0), repeat(np.inf)
    for k in range(ranked):
        precision = from_above + 1.0 / load(places, (_VARIANCE, k, 0))
        store(places, (_CARRIED, k, 0), precision)
        from_above = _passed_on(precision, load(places, (TILT, k, 0)))
    for k in range(ranked - 1, -1, -1):
        centre, spread = _centre(places, k), 1.0 / sqrt(load(places, (_CARRIED, k, 0)) + from_below)
        # A total's tail is longer on a side where few others press on it, but never longer than
        # that of its own noise.
        down = spread * (margin + 0.8 * margin / (1.0 + spread * load(places, (TILT, k, 0))))
        up = spread * (margin + 0.8 * margin / (1.0 + spread * tilt_above(places, k)))
        store(places, (CENTRE, k, 0), centre)
        longest = margin * load(places, (SCALE, k, 0))
        store(places, (LOW, k, 0), centre - minimum(down, longest))
        store(places, (HIGH, k, 0), centre + minimum(up, longest))
        precision = from_below + 1.0 / load(places, (_VARIANCE, k, 0))
        from_below, narrowest = (
            _passed_on(precision, tilt_above(places, k)),
            minimum(spread, narrowest),
        )
    return narrowest


@inline
def _close_gaps(places: np.ndarray, ranked: int) -> None:
    """Raise the scores below each gap between two windows until the windows touch.

    The totals on either side of such a gap are sure to be in order. So the probability and its
    gradients stay the same, and the grid need not span the gap.
    """
    rise = repeat(0.0)
    for k in range(1, places.shape[1]):
        if k < ranked:
            rise = maximum(load(places, (LOW, k - 1, 0)) - load(places, (HIGH, k, 0)), rise)
            for field in (CENTRE, LOW, HIGH):
                store(places, (field, k, 0), load(places, (field, k, 0)) + rise)
        store(places, (X, k, 0), load(places, (X, k, 0)) + rise)


@nonallocating
def find_tilts(places: np.ndarray, ranked: int, margin: float) -> Lanes:
    """Write the tilts, and windows of about `margin` standard deviations to each side.

    Returns the smallest of those standard deviations.
    """
    last = ranked - 1
    for k in range(ranked):
        scale = load(places, (SCALE, k, 0))
        store(places, (_MEAN, k, 0), load(places, (X, k, 0)))
        store(places, (_VARIANCE, k, 0), scale * scale)
        store(places, (TILT, k, 0), (1 + min(k, last - 1 - k) if k < last else 0) / scale)
    lowest = load(places, (X, last, 0))
    for k in range(ranked, places.shape[1]):
        lowest = maximum(load(places, (X, k, 0)), lowest)
    for _ in range(_MOST_STEPS):
        _absorb_unranked(places, ranked, lowest)
        change = _newton_step(places, ranked)
        moved, lowest = _centre(places, last) - lowest, _centre(places, last)
        if not any_of((change > 0.05) | (moved * moved > 0.1 * load(places, (_VARIANCE, last, 0)))):
            break
    narrowest = _write_windows(places, ranked, margin)
    _close_gaps(places, ranked)
    return narrowest
