"""The probability of the top of an order under normal noise, for one row in each lane.

The integrals are those of `ranking_chain.py`, tilted as `normal_ranking_tilts.py` describes. They
share an evenly spaced grid, but each is taken only on the window where its total can lie. A longer
order needs a finer grid and has narrower windows, so the work for each place stays the same.
"""

import math
from typing import NamedTuple

import numpy as np

from pymc_simplex._compile.elementary import exp, log
from pymc_simplex._compile.jit import inline, nonallocating, subroutine
from pymc_simplex._compile.lanes import (
    WIDTH,
    Lanes,
    largest,
    load,
    maximum,
    minimum,
    repeat,
    store,
    where,
)
from pymc_simplex._perturbed.kernels.decaying_integral import (
    REACH,
    TAPS,
    last_term,
    run,
    write_filter,
)
from pymc_simplex._perturbed.kernels.noises import keep_in_range, normal
from pymc_simplex._perturbed.kernels.normal_ranking_tilts import (
    CENTRE,
    HIGH,
    LOW,
    SCALE,
    SCALE_GRADIENT,
    TILT,
    X_GRADIENT,
    X,
    find_tilts,
    tilt_above,
)
from pymc_simplex._perturbed.kernels.scratch import new_lanes

_TOLERANCE = 2e-9
# In standard deviations of the totals: a window's reach, and the spacing for a short order. Errors
# add up over the places, and the filter's falls as the 16th power of the spacing.
_MARGIN, _SPACING = 6.5, 0.42
# A row is given up if its windows hold more than this many nodes on average. So are rows that
# together need more lines, which take 256 bytes each.
_MOST_NODES, _MOST_LINES = 1600, 400_000
# Zeros around a window, for the filter to read.
_PADDING = REACH + 1
# The columns of a window: its first node and the one after its last, and where node 0 would be
# among the integrands.
_START, _STOP, _SHIFT = range(3)


class _Grid(NamedTuple):
    """What is kept on the nodes. In each lane, node n lies at origin + n * spacing."""

    windows: np.ndarray
    #: The integrands on the way up, one window after another.
    integrands: np.ndarray
    #: For each unranked entrant, its hazard on the last window.
    hazards: np.ndarray
    filters: np.ndarray
    #: For each node: the latest running integral, and the latest integrand on the way down.
    running: np.ndarray
    falling: np.ndarray


@inline
def _lay_windows(
    places: np.ndarray, widest_spacing: Lanes, windows: np.ndarray
) -> tuple[Lanes, Lanes, int]:
    """Return the grid's origin and spacing, which is NaN in a lane that is left out, and its lines.

    Each lane's grid is placed and stretched so that the lanes' windows fall on the same nodes.
    """
    ranked, middle, extent, width = len(windows), repeat(0.0), repeat(0.0), repeat(0.0)
    for k in range(ranked):
        middle += load(places, (CENTRE, k, 0)) * (1 / ranked)
        width += (load(places, (HIGH, k, 0)) - load(places, (LOW, k, 0))) * (1 / ranked)
    for k in range(ranked):
        extent += maximum(load(places, (HIGH, k, 0)) - middle, middle - load(places, (LOW, k, 0)))
    is_kept = width < _MOST_NODES * widest_spacing
    spacing = where(is_kept, extent / largest(where(is_kept, extent / widest_spacing, 0.0)), np.nan)
    for k in range(ranked):
        below = largest(maximum((middle - load(places, (LOW, k, 0))) / spacing, -_MOST_LINES))
        above = largest(maximum((load(places, (HIGH, k, 0)) - middle) / spacing, -_MOST_LINES))
        windows[k, _START] = -math.ceil(min(below, _MOST_LINES))
        windows[k, _STOP] = math.ceil(min(above, _MOST_LINES)) + 1
    # A total lies no higher than the one before it, and no lower than the one after it.
    for k in range(1, ranked):
        windows[k, _STOP] = min(windows[k, _STOP], windows[k - 1, _STOP])
    for k in range(ranked - 2, -1, -1):
        windows[k, _START] = max(windows[k, _START], windows[k + 1, _START])
    first, lines = windows[ranked - 1, _START] - _PADDING, 0
    for k in range(ranked):
        windows[k, _START], windows[k, _STOP] = (
            windows[k, _START] - first,
            windows[k, _STOP] - first,
        )
        if windows[k, _START] >= windows[k, _STOP]:
            return middle, spacing, _MOST_LINES
        windows[k, _SHIFT] = lines + _PADDING - windows[k, _START]
        lines = windows[k, _SHIFT] + windows[max(k - 1, 0), _STOP] + _PADDING
    return middle + first * spacing, spacing, lines


@inline
def _window(grid: _Grid, k: int) -> tuple[int, int, int]:
    return grid.windows[k, _START], grid.windows[k, _STOP], grid.windows[k, _SHIFT]


@inline
def _fill(lines: np.ndarray, start: int, stop: int, value: float) -> None:
    for line in range(start, stop):
        store(lines, (line, 0), repeat(value))


@inline
def _standardised(places: np.ndarray, k: int, origin: Lanes, spacing: Lanes) -> tuple[Lanes, Lanes]:
    """Return entrant k's noise at node 0, and its step from each node to the next."""
    unit = 1.0 / load(places, (SCALE, k, 0))
    return (origin - load(places, (X, k, 0))) * unit, spacing * unit


@inline
def _tilt_of(places: np.ndarray, k: int) -> Lanes:
    """Return how far the tilts move entrant k's density, in units of its scale."""
    return (load(places, (TILT, k, 0)) - tilt_above(places, k)) * load(places, (SCALE, k, 0))


@nonallocating
def _times_density(
    z: Lanes,
    step: Lanes,
    factor: Lanes,
    window: range,
    running: np.ndarray,
    line: np.ndarray,
    shift: int,
) -> Lanes:
    """Write the running integral times a factor and exp(-z^2 / 2), and return its sum."""
    decay, whole = exp(-step * step), repeat(0.0)
    # Each value follows from the last one. Starting afresh keeps rounding errors from building up.
    for first in range(window.start, window.stop, 32):
        here = z + first * step
        bell = factor * exp(-0.5 * here * here)
        ratio = exp(minimum(-step * (here + 0.5 * step), 20.0))
        for node in range(first, min(first + 32, window.stop)):
            value = bell * load(running, (node, 0))
            store(line, (node + shift, 0), value)
            whole, bell, ratio = whole + value, bell * ratio, ratio * decay
    return whole


@nonallocating
def _last_integrand(
    places: np.ndarray, grid: _Grid, origin: Lanes, spacing: Lanes
) -> tuple[Lanes, Lanes]:
    """Write the last ranked density times the unranked CDFs. Return its sum and its log unit."""
    ranked = len(grid.windows)
    start, stop, shift = _window(grid, ranked - 1)
    z, step = _standardised(places, ranked - 1, origin, spacing)
    z -= _tilt_of(places, ranked - 1)
    for node in range(start, stop):
        store(grid.running, (node, 0), repeat(1.0))
        store(grid.falling, (node, 0), -0.5 * (z + node * step) * (z + node * step))
    for k in range(ranked, places.shape[1]):
        z, step = _standardised(places, k, origin, spacing)
        for node in range(start, stop):
            cdf, log_cdf, _, _, hazard = normal(z + node * step)
            product, exponent = keep_in_range(
                load(grid.running, (node, 0)) * cdf, load(grid.falling, (node, 0)) + log_cdf
            )
            store(grid.hazards, (k - ranked, node - start, 0), hazard)
            store(grid.running, (node, 0), product)
            store(grid.falling, (node, 0), exponent)
    level, whole = repeat(-np.inf), repeat(0.0)
    for node in range(start, stop):
        level = maximum(load(grid.falling, (node, 0)), level)
    for node in range(start, stop):
        value = load(grid.running, (node, 0)) * exp(load(grid.falling, (node, 0)) - level)
        store(grid.integrands, (node + shift, 0), value)
        whole += value
    return whole, level


@nonallocating
def _go_up(places: np.ndarray, grid: _Grid, origin: Lanes, spacing: Lanes) -> Lanes:
    """Write the integrands, each in units of the last one's sum, and return the log-probability."""
    windows, integrands, last = grid.windows, grid.integrands, len(grid.windows) - 1
    whole, log_p = _last_integrand(places, grid, origin, spacing)
    for k in range(last, -1, -1):
        start, stop, shift = _window(grid, k)
        (z, step), tilt = _standardised(places, k, origin, spacing), _tilt_of(places, k)
        if k < last:
            write_filter(load(places, (TILT, k, 0)) * spacing, grid.filters[k], grid.falling)
            nodes = range(windows[k + 1, _START], stop)
            run(grid.filters[k], integrands, windows[k + 1, _SHIFT], nodes, grid.running)
            whole = _times_density(
                z - tilt, step, 1.0 / whole, range(start, stop), grid.running, integrands, shift
            )
        _fill(integrands, shift + start - _PADDING, shift + start, 0.0)
        _fill(integrands, shift + stop, shift + windows[max(k - 1, 0), _STOP] + _PADDING, 0.0)
        log_p += log(whole * step * (1 / math.sqrt(2 * math.pi))) + tilt * (0.5 * tilt - z)
    return log_p


@inline
def _credit(
    places: np.ndarray,
    winner: int,
    loser: int,
    origin: Lanes,
    spacing: Lanes,
    ties: Lanes,
    moment: Lanes,
) -> None:
    """Pass on the density of a tie, where `moment` is that weighted by the node's number."""
    for k, sign in ((winner, 1.0), (loser, -1.0)):
        z, step = _standardised(places, k, origin, spacing)
        for field, gain in ((X_GRADIENT, ties), (SCALE_GRADIENT, z * ties + step * moment)):
            store(places, (field, k, 0), load(places, (field, k, 0)) + sign * gain)


@inline
def _joint(grid: _Grid, k: int, node: int) -> Lanes:
    """Return the density of total k given the order, up to a factor, on the way down."""
    return load(grid.integrands, (node + grid.windows[k, _SHIFT], 0)) * load(
        grid.running, (node, 0)
    )


@inline
def _filter_error(grid: _Grid, k: int) -> Lanes:
    """Estimate from every other node the error of integrating total k, in the unit of `_joint`."""
    (start, stop, shift), error = _window(grid, k), repeat(0.0)
    for node in range(start, stop - 1, 2):
        weight = load(grid.running, (node, 0)) + load(grid.running, (node + 1, 0))
        error += weight * last_term(grid.integrands, node + shift)
    return abs(error)


@nonallocating
def _go_down(places: np.ndarray, grid: _Grid, origin: Lanes, spacing: Lanes) -> Lanes:
    """Write the gradients, as `ranking_chain.differentiate` does, and estimate the error."""
    windows, running, falling, ranked = grid.windows, grid.running, grid.falling, len(grid.windows)
    zero, whole = repeat(0.0), repeat(1.0)
    error = chance = zero
    _fill(running, windows[0, _START], windows[0, _STOP], 1.0)
    _fill(falling, 0, windows[0, _STOP] + _PADDING, 0.0)
    for k in range(ranked):
        start, stop, shift = _window(grid, k)
        if k:
            above = range(windows[k - 1, _START], windows[k - 1, _STOP])
            z, step = _standardised(places, k - 1, origin, spacing)
            z -= _tilt_of(places, k - 1)
            whole = _times_density(z, step, 1.0 / whole, above, running, falling, 0)
            _fill(falling, above.stop, above.stop + _PADDING, 0.0)
            run(grid.filters[k - 1], falling, 0, range(above.stop - 1, start - 1, -1), running)
        chance = alternating = ties = moment = zero
        for node in range(start, stop):
            joint = _joint(grid, k, node)
            tie = load(grid.integrands, (node + shift, 0)) * load(falling, (node, 0))
            chance, alternating = chance + joint, joint - alternating
            ties, moment = ties + tie, moment + node * tie
        unit = where(chance > 0.0, 1.0 / chance, np.nan)
        # What lies past an edge is taken to decay within a sixteenth of the window.
        edges = (abs(_joint(grid, k, start)) + abs(_joint(grid, k, stop - 1))) * (stop - start) / 16
        # Halving the spacing at least doubles the digits of a trapezoid rule.
        error += (edges + alternating * alternating * unit) * unit
        if k:
            error += _filter_error(grid, k) * unit
            _credit(
                places, k - 1, k, origin, spacing, ties * unit / spacing, moment * unit / spacing
            )

    start, stop, _ = _window(grid, ranked - 1)
    for k in range(ranked, places.shape[1]):
        ties = moment = zero
        for node in range(start, stop):
            tie = _joint(grid, ranked - 1, node) * load(grid.hazards, (k - ranked, node - start, 0))
            ties, moment = ties + tie, moment + node * tie
        unit = 1.0 / (chance * load(places, (SCALE, k, 0)))
        _credit(places, ranked - 1, k, origin, spacing, ties * unit, moment * unit)
    return error


@subroutine
def integrate_on_windows(places: np.ndarray, ranked: int, effort: float) -> Lanes:
    """Return the log-probabilities, or NaN where they are not accurate, and write the gradients.

    The smallest scale must be one. An `effort` above one makes windows wider and the grid finer.
    """
    unranked, windows = places.shape[1] - ranked, np.empty((ranked, 3), np.intp)
    narrowest = minimum(find_tilts(places, ranked, _MARGIN * effort), 1.0)
    widest_spacing = narrowest * (_SPACING / ranked ** (1 / 16) / effort)
    origin, spacing, lines = _lay_windows(places, widest_spacing, windows)
    last_window = windows[-1, _STOP] - windows[-1, _START]
    if lines + unranked * max(last_window, 0) >= _MOST_LINES:
        return repeat(np.nan)
    grid = _Grid(
        windows,
        new_lanes(lines),
        new_lanes(unranked * last_window).reshape(unranked, last_window, WIDTH),
        new_lanes(ranked * (TAPS + 1)).reshape(ranked, TAPS + 1, WIDTH),
        new_lanes(windows[0, _STOP] + _PADDING),
        new_lanes(windows[0, _STOP] + _PADDING),
    )
    for k in range(places.shape[1]):
        store(places, (X_GRADIENT, k, 0), repeat(0.0))
        store(places, (SCALE_GRADIENT, k, 0), repeat(0.0))
    log_p = _go_up(places, grid, origin, spacing)
    error = _go_down(places, grid, origin, spacing)
    return where((error < _TOLERANCE) & (abs(log_p) < np.inf), minimum(log_p, 0.0), np.nan)
