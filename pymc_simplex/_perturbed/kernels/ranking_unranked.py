"""The part of a ranking that the unranked entrants play.

If they lie beyond all the ranked ones, each contributes its tail. If they lie between the best and
the worst, at totals s and t, each contributes F(t) - F(s), and the integral is a double one.
"""

import math

import numpy as np

from pymc_simplex._compile.elementary import exp, log
from pymc_simplex._compile.jit import inline, nonallocating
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
from pymc_simplex._perturbed.kernels.gauss_rule import RULE, RUNNING_WEIGHTS, WEIGHTS, integral
from pymc_simplex._perturbed.kernels.noise_logs import ABOVE, BELOW, log_density_of, log_tail_of
from pymc_simplex._perturbed.kernels.race_readings import SCALE, Work, credit
from pymc_simplex._perturbed.kernels.ranking_grid import ERROR, LOG_UNIT, Grid, Order, noise_at
from pymc_simplex._perturbed.kernels.running_integral import FLOOR, error_of

# The lines of scratch for each unranked entrant. The last holds just one number.
_NEAR, _FAR, _WITHOUT, _GAP_UNIT = range(4)
SCRATCH_LINES = 4


@inline
def neighbour(order: Order, side: int) -> int:
    """Return the place of the ranked entrant that has the unranked ones next on this side."""
    return order.top - 1 if side == BELOW else order.top


@inline
def is_between(order: Order) -> bool:
    return 0 < order.top < order.ranked < order.entrants


@inline
def _credit_tie(
    work: Work,
    grid: Grid,
    order: Order,
    side: int,
    panel: int,
    j: int,
    tie: Lanes,
    table_gradient: np.ndarray,
) -> None:
    """Pass on the density of a tie between unranked entrant j and its ranked neighbour."""
    gain = tie * load(RULE, (WEIGHTS, 0)) * (1.0 if side == BELOW else -1.0)
    for entrant, sign in ((order.entrant_at[neighbour(order, side)], 1.0), (j, -1.0)):
        credit(work, entrant, noise_at(work, grid, entrant, panel), sign * gain, table_gradient)


@inline
def _weigh_gaps(
    grid: Grid, order: Order, side: int, near: int, far: int, scratch: np.ndarray
) -> float:
    """Write each F(t) - F(s) as a near line less a far one. Return the sum of their log units."""
    low, high, log_unit = min(near, far), max(near, far), 0.0
    for k in range(order.ranked, order.entrants):
        below, above = grid.log_rest[BELOW, k, high, WIDTH - 1], grid.log_rest[ABOVE, k, low, 0]
        # The smaller tail has more digits.
        tail, most = (BELOW, below) if below <= above else (ABOVE, above)
        least = min(grid.log_rest[tail, k, low, 0], grid.log_rest[tail, k, high, WIDTH - 1])
        if not least < most:
            return -np.inf
        unit, sign = most + math.log(-math.expm1(least - most)), 1.0 if tail == side else -1.0
        store(scratch, (k, _NEAR, 0), sign * exp(load(grid.log_rest, (tail, k, near, 0)) - unit))
        store(scratch, (k, _FAR, 0), sign * exp(load(grid.log_rest, (tail, k, far, 0)) - unit))
        store(scratch, (k, _WITHOUT, 0), repeat(0.0))
        scratch[k, _GAP_UNIT, 0] = unit
        log_unit += unit
    return log_unit


@inline
def _sum_over_far(
    order: Order, side: int, is_same_panel: bool, is_gradient: bool, scratch: np.ndarray
) -> Lanes:
    """Integrate over the far panel, and for a gradient also without each entrant's factor.

    Within one panel the product stays smooth where s passes t, so the running weights apply to it.
    """
    mass = repeat(0.0)
    for node in range(1, WIDTH - 1):
        term = (
            load(RUNNING_WEIGHTS, (side, node, 0)) if is_same_panel else repeat(RULE[WEIGHTS, node])
        )
        term *= scratch[0, _FAR, node]
        for k in range(order.ranked, order.entrants):
            term *= load(scratch, (k, _NEAR, 0)) - scratch[k, _FAR, node]
        mass += term
        if is_gradient:
            for k in range(order.ranked, order.entrants):
                gap = load(scratch, (k, _NEAR, 0)) - scratch[k, _FAR, node]
                without = where(gap == 0.0, 0.0, term / gap)
                store(scratch, (k, _WITHOUT, 0), load(scratch, (k, _WITHOUT, 0)) + without)
    return mass


@inline
def _error_within_panel(order: Order, scratch: np.ndarray) -> float:
    """Estimate the error of `_sum_over_far` on the same panel, from its two outer nodes."""
    error = FLOOR
    for node in (0, WIDTH - 1):
        values = load(scratch, (0, _FAR, 0))
        for k in range(order.ranked, order.entrants):
            values *= scratch[k, _NEAR, node] - load(scratch, (k, _FAR, 0))
        error += error_of(values, integral(abs(values)))
    return error


@inline
def _beyond(
    work: Work,
    grid: Grid,
    order: Order,
    side: int,
    near: int,
    log_outer: Lanes,
    weight: float,
    table_gradient: np.ndarray,
) -> Lanes:
    """Do one panel of `cross_unranked` for entrants who lie beyond all the ranked ones."""
    log_rest = repeat(0.0)
    for j in order.entrant_at[order.ranked : order.entrants]:
        z = noise_at(work, grid, j, near)
        log_tail = log_tail_of(work, j, z, side)
        log_rest += log_tail
        if weight != 0:
            log_others = load(grid.log_rest, (side, neighbour(order, side), near, 0)) - log_tail
            tie = exp(log_outer + log_others + log_density_of(work, j, z))
            tie = where(log_tail > -np.inf, tie * (weight / work.entrants[j, SCALE]), 0.0)
            _credit_tie(work, grid, order, side, near, j, tie, table_gradient)
    return log_rest


@inline
def _between(
    work: Work,
    grid: Grid,
    order: Order,
    count: int,
    side: int,
    near: int,
    scratch: np.ndarray,
    log_outer: Lanes,
    weight: float,
    table_gradient: np.ndarray,
) -> Lanes:
    """Do one panel of `cross_unranked` for entrants who lie between two ranked ones."""
    log_rest, other = repeat(-np.inf), neighbour(order, 1 - side)
    grid.errors[side, other, near, ERROR] = 0.0
    for far in range(near + 1) if side == BELOW else range(near, count):
        logs = load(grid.log_density, (other, far, 0)) + load(grid.log_step, (far, 0))
        logs += load(grid.log_rest, (side, other, far, 0))
        level = largest(logs)
        store(scratch, (0, _FAR, 0), exp(logs - level))
        level += _weigh_gaps(grid, order, side, near, far, scratch)
        if not level > -np.inf:
            continue
        mass = _sum_over_far(order, side, near == far, weight != 0, scratch)
        if near == far:
            grid.errors[side, other, near, ERROR] = _error_within_panel(order, scratch)
            grid.errors[side, other, near, LOG_UNIT] = level
        part = level + log(maximum(mass, FLOOR if near == far else 1e-300))
        larger = maximum(part, log_rest)
        log_rest = larger + log(1.0 + exp(minimum(part, log_rest) - larger))
        if weight == 0:
            continue
        for k in range(order.ranked, order.entrants):
            logs = (
                log_outer
                + load(grid.log_density, (k, near, 0))
                + (level - scratch[k, _GAP_UNIT, 0])
            )
            tie = weight * exp(minimum(logs, 600.0)) * load(scratch, (k, _WITHOUT, 0))
            _credit_tie(work, grid, order, side, near, order.entrant_at[k], tie, table_gradient)
    return log_rest


@nonallocating
def cross_unranked(
    work: Work,
    grid: Grid,
    order: Order,
    count: int,
    side: int,
    scratch: np.ndarray,
    log_p: float,
    weight: float,
    table_gradient: np.ndarray,
) -> None:
    """Find `log_rest` on this side of the unranked entrants' neighbour.

    With a nonzero `weight`, instead credit the ties on that side, as `differentiate` does.
    """
    k, log_outer = neighbour(order, side), repeat(0.0)
    for near in range(count):
        if weight != 0:
            log_outer = load(grid.log_density, (k, near, 0)) + load(grid.log_step, (near, 0))
            log_outer += load(grid.log_rest, (1 - side, k, near, 0)) - log_p
        if is_between(order):
            log_rest = _between(
                work, grid, order, count, side, near, scratch, log_outer, weight, table_gradient
            )
        else:
            log_rest = _beyond(work, grid, order, side, near, log_outer, weight, table_gradient)
        if weight == 0:
            store(grid.log_rest, (side, k, near, 0), log_rest)
