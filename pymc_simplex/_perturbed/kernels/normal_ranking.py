"""The top of an order under normal noise, for 32 rows at a time on an evenly spaced grid.

The integrals are those of `ranking_chain.py`. With even spacing a running integral is a short
filter and a sum, and a normal density takes two multiplications a node. Rows that this rule can't
settle to its tolerance are left for the adaptive one.
"""

import math
from typing import NamedTuple

import numpy as np

from pymc_simplex._compile.elementary import exp, log
from pymc_simplex._compile.jit import inline, nonallocating, subroutine
from pymc_simplex._compile.lanes import (
    WIDTH,
    Lanes,
    load,
    minimum,
    repeat,
    store,
    where,
)
from pymc_simplex._perturbed.kernels.noises import normal
from pymc_simplex._perturbed.kernels.order import read_order
from pymc_simplex._perturbed.kernels.scratch import new_lanes


def _step_weights(reach: int) -> np.ndarray:
    """Integrate over one step the polynomial through `reach` nodes on each side of it."""
    points, weights = np.polynomial.legendre.leggauss(reach)
    nodes = np.arange(1 - 2 * reach, 2 * reach, 2)
    others = [nodes[nodes != node] for node in nodes[reach:]]
    bases = [
        ((points[:, None] - o) / (n - o)).prod(1)
        for n, o in zip(nodes[reach:], others, strict=True)
    ]
    return np.array(bases) @ weights / 2


_REACH = 8
_WEIGHTS = tuple(_step_weights(_REACH))
#: What the outermost nodes add to the rule. It serves as the estimate of the error.
_LAST_TERM = tuple(_step_weights(_REACH) - np.r_[_step_weights(_REACH - 1), 0])
_TOLERANCE = 2e-9
# How many standard deviations the grid extends past the outermost scores.
_MARGIN = 6.6
# Each attempt divides the spacing by this.
_REFINEMENT, _ATTEMPTS = 1.5, 3
# Entrants times nodes. The readings then take under 70 MB.
_MOST_READINGS = 250_000


class _Batch(NamedTuple):
    """One row in each lane. The first four have a line for each entrant, the ranked ones first."""

    x: np.ndarray
    scale: np.ndarray
    x_gradient: np.ndarray
    scale_gradient: np.ndarray
    #: For each entrant and node, a ranked one's integrand or an unranked one's hazard.
    readings: np.ndarray
    #: For each node: a running integral, and its integrand on the way down.
    running: np.ndarray
    falling: np.ndarray


@inline
def _filter(weights: tuple[float, ...], line: np.ndarray, node: int) -> Lanes:
    """Apply symmetric weights about the step from this node to the next."""
    even = odd = repeat(0.0)
    for d in range(0, _REACH, 2):
        even += weights[d] * (load(line, (node - d, 0)) + load(line, (node + 1 + d, 0)))
        odd += weights[d + 1] * (load(line, (node - d - 1, 0)) + load(line, (node + 2 + d, 0)))
    return even + odd


@inline
def _times_bell(
    z: Lanes, step: Lanes, factor: Lanes, running: np.ndarray, nodes: int, line: np.ndarray
) -> None:
    """Write the running integral times a factor and exp(-z^2 / 2), as z moves on by `step`."""
    decay = exp(-step * step)
    for node in range(_REACH):
        store(line, (node, 0), repeat(0.0))
        store(line, (_REACH + nodes + node, 0), repeat(0.0))
    # Starting afresh now and then keeps rounding errors from building up.
    for first in range(0, nodes, 32):
        here = z + first * step
        bell, ratio = (
            factor * exp(-0.5 * here * here),
            exp(minimum(-step * (here + 0.5 * step), 20.0)),
        )
        for node in range(_REACH + first, _REACH + min(first + 32, nodes)):
            store(line, (node, 0), bell * load(running, (node, 0)))
            bell, ratio = bell * ratio, ratio * decay


@inline
def _standardised(batch: _Batch, k: int, start: Lanes, spacing: Lanes) -> tuple[Lanes, Lanes]:
    """Return entrant k's noise at the first node, and its step from each node to the next."""
    sharpness = 1.0 / load(batch.scale, (k, 0))
    return (start - load(batch.x, (k, 0))) * sharpness, spacing * sharpness


@inline
def _credit(
    batch: _Batch, k: int, start: Lanes, spacing: Lanes, ties: Lanes, moment: Lanes
) -> None:
    """Credit entrant k with ties, where `moment` is their sum weighted by the node's number."""
    z, step = _standardised(batch, k, start, spacing)
    store(batch.x_gradient, (k, 0), load(batch.x_gradient, (k, 0)) + ties)
    store(
        batch.scale_gradient, (k, 0), load(batch.scale_gradient, (k, 0)) + z * ties + step * moment
    )


@nonallocating
def _integrate(
    batch: _Batch, ranked: int, entrants: int, start: Lanes, spacing: Lanes, nodes: int
) -> Lanes:
    """Return the log-probabilities, or NaN where they are not accurate, and write the gradients."""
    readings, running, falling = batch.readings, batch.running, batch.falling
    first, last, zero, one = _REACH, _REACH + nodes - 1, repeat(0.0), repeat(1.0)
    for node in range(first, last + 1):
        store(running, (node, 0), one)
    for k in range(entrants):
        store(batch.x_gradient, (k, 0), zero)
        store(batch.scale_gradient, (k, 0), zero)
        z, step = _standardised(batch, k, start, spacing)
        for node in range(first, last + 1 if k >= ranked else 0):
            here = z + (node - first) * step
            cdf, _, _, _, hazard = normal(here)
            store(readings, (k, node, 0), hazard)
            cdf = where(here < 0.0, cdf * exp(-0.5 * here * here), cdf)
            store(running, (node, 0), load(running, (node, 0)) * cdf)

    # Upwards. Each running integral is divided by its total, and the totals multiply to the result.
    log_p, whole = zero, one
    for k in range(ranked - 1, -1, -1):
        z, step = _standardised(batch, k, start, spacing)
        _times_bell(z, step, step / (whole * math.sqrt(2 * math.pi)), running, nodes, readings[k])
        whole = zero
        for node in range(first, last + 1):
            store(running, (node, 0), whole)
            whole += _filter(_WEIGHTS, readings[k], node)
        log_p += log(whole)
    # Halving the spacing doubles the digits of the last integral, at the least.
    alternating = zero
    for node in range(first, last + 1):
        alternating = load(readings, (0, node, 0)) / whole - alternating
    error = load(readings, (0, last, 0)) / whole + alternating * alternating

    # Downwards. `chance` is the order's probability again, in the units at hand.
    whole, chance = one, whole
    for node in range(first, last + 1):
        store(running, (node, 0), one)
    for k in range(ranked - 1):
        z, step = _standardised(batch, k, start, spacing)
        _times_bell(z, step, 1.0 / whole, running, nodes, falling)
        whole = chance = ties = moment = last_terms = zero
        for node in range(last, first - 1, -1):
            store(running, (node, 0), whole)
            below = load(readings, (k + 1, node, 0))
            tie = below * load(falling, (node, 0))
            chance, ties, moment = chance + below * whole, ties + tie, moment + (node - first) * tie
            above, whole = whole, whole + _filter(_WEIGHTS, falling, node - 1)
            if node % 2:
                last_terms += (above + whole) * _filter(_LAST_TERM, readings[k + 1], node - 1)
        error += where(chance > 1e-250, abs(last_terms) / chance, 1.0)
        unit = 1.0 / (chance * spacing)
        _credit(batch, k, start, spacing, ties * unit, moment * unit)
        _credit(batch, k + 1, start, spacing, -ties * unit, -moment * unit)
    error += abs(load(readings, (ranked - 1, first, 0)) * load(running, (first, 0))) / chance
    for k in range(ranked, entrants):
        ties = moment = zero
        for node in range(first, last + 1):
            tie = load(readings, (ranked - 1, node, 0)) * load(running, (node, 0))
            tie *= load(readings, (k, node, 0))
            ties, moment = ties + tie, moment + (node - first) * tie
        unit = 1.0 / (chance * load(batch.scale, (k, 0)))
        _credit(batch, ranked - 1, start, spacing, ties * unit, moment * unit)
        _credit(batch, k, start, spacing, -ties * unit, -moment * unit)
    return where((error < _TOLERANCE) & (log_p > -np.inf), minimum(log_p, 0.0), np.nan)


@inline
def _node_density(ranked: int, entrants: int) -> float:
    """Return how many nodes in a standard deviation suited orders drawn from the model."""
    for_each_place = 0.45 + 0.004 * ranked + 0.2 * math.log(entrants / ranked)
    return 3.2 + ranked * for_each_place + 0.35 * math.log(entrants) ** 1.5


@inline
def _span(
    x: np.ndarray, scale: np.ndarray, columns: np.ndarray, ranked: int
) -> tuple[float, float, float]:
    """Return a row's grid's start and length, and its smallest scale, or NaN for a bad row."""
    low, high, finest, is_valid = np.inf, -np.inf, np.inf, True
    for k, j in enumerate(columns):
        lead = x[j] - x[columns[0]]
        low = min(low, lead - _MARGIN * scale[j]) if k < ranked else low
        high, finest = max(high, lead + _MARGIN * scale[j]), min(finest, scale[j])
        is_valid &= scale[j] > 0 and abs(lead) < np.inf
    return low, high - low if is_valid else np.nan, finest


@subroutine
def settle_normal_rows(
    x: np.ndarray,
    scale: np.ndarray,
    orders: np.ndarray,
    x_gradient: np.ndarray,
    scale_gradient: np.ndarray,
) -> np.ndarray:
    """Return log-probabilities and write their gradients. A row that is left over gets NaN."""
    rows, options = x.shape
    log_p, results = np.full(rows, np.nan), np.empty(WIDTH)
    columns, listed_in = np.empty((rows, options), np.intp), np.full(options, -1)
    entrants_in, low, length, needed = (
        np.zeros(rows, np.intp),
        np.empty(rows),
        np.empty(rows),
        np.empty(rows),
    )
    for row in range(rows):
        listed, offered = read_order(x, orders, row, listed_in, columns[row])
        is_valid = listed > 0 and offered > 1
        for j in range(options):
            is_valid &= x[row, j] < np.inf
        if is_valid:
            low[row], length[row], finest = _span(
                x[row], scale[row], columns[row, :offered], listed
            )
            needed[row], entrants_in[row] = length[row] / finest, offered

    queue, grid = np.empty(rows, np.intp), np.empty((2, WIDTH))
    for entrants in range(2, options + 1):
        ranked = min(entrants, orders.shape[1])
        for attempt in range(_ATTEMPTS):
            density, queued, most = _REFINEMENT**attempt * _node_density(ranked, entrants), 0, 0
            for row in range(rows):
                is_left = entrants_in[row] == entrants and np.isnan(log_p[row])
                if (
                    is_left
                    and needed[row] < 60
                    and needed[row] * density * entrants < _MOST_READINGS
                ):
                    queue[queued], most = row, max(most, int(needed[row] * density) + 2)
                    queued += 1
            # A few rows are done sooner one at a time.
            if queued < 4 + ranked // 6:
                break
            lines = most + 2 * _REACH
            batch = _Batch(
                new_lanes(entrants),
                new_lanes(entrants),
                new_lanes(entrants),
                new_lanes(entrants),
                new_lanes(entrants * lines).reshape(entrants, lines, WIDTH),
                new_lanes(lines),
                new_lanes(lines),
            )
            for first in range(0, queued, WIDTH):
                nodes = 0
                for lane in range(WIDTH):
                    row = queue[min(first + lane, queued - 1)]
                    grid[0, lane], grid[1, lane] = low[row], length[row]
                    nodes = max(nodes, int(needed[row] * density) + 2)
                    for k in range(entrants):
                        batch.x[k, lane] = x[row, columns[row, k]] - x[row, columns[row, 0]]
                        batch.scale[k, lane] = scale[row, columns[row, k]]
                start, spacing = load(grid, (0, 0)), load(grid, (1, 0)) / (nodes - 1)
                store(results, 0, _integrate(batch, ranked, entrants, start, spacing, nodes))
                for lane in range(min(WIDTH, queued - first)):
                    row = queue[first + lane]
                    log_p[row] = results[lane]
                    for k in range(entrants if results[lane] <= 0 else 0):
                        x_gradient[row, columns[row, k]] = batch.x_gradient[k, lane]
                        scale_gradient[row, columns[row, k]] = batch.scale_gradient[k, lane]
    return log_p
