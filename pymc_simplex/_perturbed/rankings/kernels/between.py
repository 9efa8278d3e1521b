"""Unranked options that lie between the best and the worst.

If their two neighbours have the totals s and t, each contributes F(t) - F(s). So that one step of
the chain is an integral over every *far* panel, for each *near* one. All windows span the grid, and
an unranked option's cells hold the logarithms of its two tails.
"""

import math

import numpy as np

from pymc_simplex._compile.elementary import exp
from pymc_simplex._compile.jit import inline, nonallocating
from pymc_simplex._compile.lanes import WIDTH, Lanes, largest, load, minimum, repeat, store, where
from pymc_simplex._perturbed.argmax.kernels.noise_logs import (
    ABOVE,
    BELOW,
    log_density_of,
    log_tail_of,
)
from pymc_simplex._perturbed.argmax.kernels.readings import SCALE, Work, credit
from pymc_simplex._perturbed.kernels.gauss_rule import (
    RULE,
    RUNNING_WEIGHTS,
    WEIGHTS,
    integral,
    likely_error,
    roughness_of,
)
from pymc_simplex._perturbed.rankings.kernels.grid import (
    DENSITY,
    Grid,
    Order,
    neighbour,
    noise_at,
    window,
)

# The lines of scratch for each unranked option. The last holds just one number. The first place's
# _FAR line holds the integrand on the far panel.
_NEAR, _FAR, _WITHOUT, _GAP_UNIT = range(4)


@nonallocating
def read_tails(work: Work, grid: Grid, order: Order) -> None:
    for k in range(order.ranked, order.offered):
        j, (_, count, shift) = order.option_at[k], window(grid, k)
        for panel in range(count):
            z = noise_at(work, grid, j, panel)
            log_density = log_density_of(work, j, z) - math.log(work.by_option[j, SCALE])
            store(grid.cells, (shift + panel, DENSITY, 0), log_density)
            for side in range(2):
                store(grid.cells, (shift + panel, side, 0), log_tail_of(work, j, z, side))


@inline
def _weigh_gaps(
    grid: Grid, order: Order, side: int, near: int, far: int, scratch: np.ndarray
) -> float:
    """Write each F(t) - F(s) as a near line less a far one. Return the sum of their log units."""
    cells, log_unit = grid.cells, 0.0
    for k in range(order.ranked, order.offered):
        shift = window(grid, k)[2]
        low, high = shift + min(near, far), shift + max(near, far)
        below, above = cells[high, BELOW, WIDTH - 1], cells[low, ABOVE, 0]
        # The smaller tail has more digits.
        tail, most = (BELOW, below) if below <= above else (ABOVE, above)
        least = min(cells[low, tail, 0], cells[high, tail, WIDTH - 1])
        if not least < most:
            return -np.inf
        unit, sign = most + math.log(-math.expm1(least - most)), 1.0 if tail == side else -1.0
        store(scratch, (k, _NEAR, 0), sign * exp(load(cells, (shift + near, tail, 0)) - unit))
        store(scratch, (k, _FAR, 0), sign * exp(load(cells, (shift + far, tail, 0)) - unit))
        store(scratch, (k, _WITHOUT, 0), repeat(0.0))
        scratch[k, _GAP_UNIT, 0] = unit
        log_unit += unit
    return log_unit


@inline
def _sum_over_far(
    order: Order, side: int, is_same_panel: bool, is_gradient: bool, scratch: np.ndarray
) -> Lanes:
    """Integrate over the far panel, and for a gradient also without each option's factor.

    Within one panel the product stays smooth where s passes t, so the running weights apply to it.
    """
    mass = repeat(0.0)
    for node in range(1, WIDTH - 1):
        term = (
            load(RUNNING_WEIGHTS, (side, node, 0)) if is_same_panel else repeat(RULE[WEIGHTS, node])
        )
        term *= scratch[0, _FAR, node]
        for k in range(order.ranked, order.offered):
            term *= load(scratch, (k, _NEAR, 0)) - scratch[k, _FAR, node]
        mass += term
        if is_gradient:
            for k in range(order.ranked, order.offered):
                gap = load(scratch, (k, _NEAR, 0)) - scratch[k, _FAR, node]
                without = where(gap == 0.0, 0.0, term / gap)
                store(scratch, (k, _WITHOUT, 0), load(scratch, (k, _WITHOUT, 0)) + without)
    return mass


@inline
def _error_within_panel(order: Order, scratch: np.ndarray) -> float:
    """Estimate the error of `_sum_over_far` on the same panel, from its two outer nodes."""
    error = 1e-20
    for node in (0, WIDTH - 1):
        values = load(scratch, (0, _FAR, 0))
        for k in range(order.ranked, order.offered):
            values *= scratch[k, _NEAR, node] - load(scratch, (k, _FAR, 0))
        mass = integral(abs(values))
        error += likely_error(roughness_of(values), mass, 1e-3) + 1e-16 * mass
    return error


@inline
def _integrand(grid: Grid, cell: int, side: int) -> tuple[Lanes, float]:
    """Return a cell's density times its G or H, with a largest value of one, and its log unit."""
    values = load(grid.cells, (cell, DENSITY, 0)) * load(grid.cells, (cell, side, 0))
    size = largest(abs(values))
    log_unit = grid.units[cell, DENSITY] + grid.units[cell, side] + math.log(size)
    return values * (1 / max(size, 1e-300)), log_unit


@nonallocating
def cross_unranked(
    work: Work,
    grid: Grid,
    order: Order,
    side: int,
    log_p: float,
    weight: float,
    table_gradient: np.ndarray,
) -> None:
    """Write G or H for the place that has the unranked options on this side.

    With a nonzero `weight`, instead credit its ties with them, as `chain.differentiate` does.
    """
    place, scratch = neighbour(order, side), grid.scratch
    (_, count, shift), far_shift = window(grid, place), window(grid, neighbour(order, 1 - side))[2]
    for near in range(count):
        rest, error, unit = repeat(0.0), 0.0, -1e300
        for far in range(near + 1) if side == BELOW else range(near, count):
            values, level = _integrand(grid, far_shift + far, side)
            store(scratch, (0, _FAR, 0), values)
            level += _weigh_gaps(grid, order, side, near, far, scratch)
            if not level > -np.inf:
                continue
            mass = _sum_over_far(order, side, near == far, weight != 0, scratch)
            if weight == 0:
                # Between two panels, the only error is that a product may underflow.
                own_error = _error_within_panel(order, scratch) if near == far else 1e-200
                old, new = math.exp(min(unit - level, 0.0)), math.exp(min(level - unit, 0.0))
                rest, error = old * rest + new * mass, old * error + new * own_error
                unit = max(unit, level)
                continue
            outer, outer_level = _integrand(grid, shift + near, 1 - side)
            outer *= load(RULE, (WEIGHTS, 0)) * (weight if side == BELOW else -weight)
            for k in range(order.ranked, order.offered):
                logs = load(grid.cells, (window(grid, k)[2] + near, DENSITY, 0))
                logs += outer_level + level - scratch[k, _GAP_UNIT, 0] - log_p
                gain = outer * exp(minimum(logs, 600.0)) * load(scratch, (k, _WITHOUT, 0))
                for j, sign in ((order.option_at[place], 1.0), (order.option_at[k], -1.0)):
                    credit(work, j, noise_at(work, grid, j, near), sign * gain, table_gradient)
        if weight == 0:
            store(grid.cells, (shift + near, side, 0), rest)
            grid.units[shift + near, side], grid.errors[shift + near, side] = unit, error
