"""The probability of an order on a given grid, its error on each panel, and its gradient.

With the entrants numbered from the best down, the chance that those after k all lie below t, in
order, is a running integral of the same chance for the next one:

    G_k(t) = integral up to t of f_{k+1}(s) G_{k+1}(s) ds.

The same is done from the best down, for the chance H_k(t) that those before k lie above t. Then
f_k G_k H_k integrates to the order's probability for every k.
"""

import math

import numpy as np

from pymc_simplex._compile.elementary import exp, log
from pymc_simplex._compile.jit import inline, nonallocating
from pymc_simplex._compile.lanes import WIDTH, Lanes, largest, load, repeat, store
from pymc_simplex._perturbed.kernels.gauss_rule import (
    RULE,
    WEIGHTS,
    integral,
)
from pymc_simplex._perturbed.kernels.noise_logs import ABOVE, BELOW, log_density_of, log_tail_of
from pymc_simplex._perturbed.kernels.panels import offsets
from pymc_simplex._perturbed.kernels.race_readings import SCALE, Work, credit
from pymc_simplex._perturbed.kernels.ranking_grid import ERROR, LOG_UNIT, Grid, Order, noise_at
from pymc_simplex._perturbed.kernels.ranking_unranked import (
    cross_unranked,
    is_between,
    neighbour,
)
from pymc_simplex._perturbed.kernels.running_integral import FLOOR, error_of, run_across


@inline
def _read_noise(work: Work, grid: Grid, order: Order, count: int) -> None:
    for panel in range(count):
        offset, step = offsets(grid.panels, panel)
        store(grid.offset, (panel, 0), offset)
        store(grid.log_step, (panel, 0), log(step))
    for k in range(order.entrants if is_between(order) else order.ranked):
        j = order.entrant_at[k]
        log_scale = math.log(work.entrants[j, SCALE])
        for panel in range(count):
            z = noise_at(work, grid, j, panel)
            store(grid.log_density, (k, panel, 0), log_density_of(work, j, z) - log_scale)
            if k >= order.ranked:
                for side in range(2):
                    store(grid.log_rest, (side, k, panel, 0), log_tail_of(work, j, z, side))


@inline
def _run_integral(
    grid: Grid, count: int, side: int, k: int, following: int, line: np.ndarray
) -> None:
    """Integrate entrant k from this side, and write the result as the rest for `following`."""
    log_carried = -np.inf
    for turn in range(count):
        panel = turn if side == BELOW else count - 1 - turn
        logs = load(grid.log_density, (k, panel, 0)) + load(grid.log_step, (panel, 0))
        logs += load(grid.log_rest, (side, k, panel, 0))
        running, log_carried, error, log_unit = run_across(logs, log_carried, side, line)
        store(grid.log_rest, (side, following, panel, 0), running)
        grid.errors[side, k, panel, ERROR], grid.errors[side, k, panel, LOG_UNIT] = error, log_unit


@inline
def _log_joint(grid: Grid, k: int, panel: int) -> Lanes:
    """Return log(f_k G_k H_k dt), for a unit step along the panel."""
    rest = load(grid.log_rest, (BELOW, k, panel, 0)) + load(grid.log_rest, (ABOVE, k, panel, 0))
    return load(grid.log_density, (k, panel, 0)) + load(grid.log_step, (panel, 0)) + rest


@nonallocating
def log_probability(
    work: Work,
    grid: Grid,
    order: Order,
    count: int,
    scratch: np.ndarray,
    table_gradient: np.ndarray,
) -> float:
    """Fill the first `count` panels of the grid, and return the order's log-probability."""
    _read_noise(work, grid, order, count)
    for side in range(2):
        for turn in range(order.ranked):
            k = order.ranked - 1 - turn if side == BELOW else turn
            previous = k + 1 if side == BELOW else k - 1
            if order.ranked < order.entrants and k == neighbour(order, side):
                cross_unranked(work, grid, order, count, side, scratch, 0.0, 0.0, table_gradient)
            elif turn == 0:
                for panel in range(count):
                    store(grid.log_rest, (side, k, panel, 0), repeat(0.0))
            else:
                _run_integral(grid, count, side, previous, k, scratch[0, 0])
    level, mass = -1e308, 0.0
    for panel in range(count):
        level = max(level, largest(_log_joint(grid, 0, panel)))
    for panel in range(count):
        mass += integral(exp(_log_joint(grid, 0, panel) - level))
    return level + math.log(max(mass, FLOOR)) if level > -1e308 else -np.inf


@nonallocating
def panel_error(grid: Grid, order: Order, panel: int, log_p: float) -> float:
    """Estimate what a panel adds to the relative error of the probability."""
    error = 0.0
    for k in range(order.ranked):
        for side in range(2):
            is_integrated = k > 0 if side == BELOW else k < order.ranked - 1
            if is_integrated and grid.errors[side, k, panel, ERROR] > 0:
                # An error in a running integral counts at most as much as the other side allows.
                weights = load(grid.log_rest, (1 - side, k, panel, 0))
                if is_between(order) and k == neighbour(order, 1 - side):
                    across = neighbour(order, side)
                    weights = load(grid.log_density, (across, panel, 0)) + load(
                        grid.log_step, (panel, 0)
                    )
                    weights += load(grid.log_rest, (1 - side, across, panel, 0))
                log_weight = largest(weights) - log_p + grid.errors[side, k, panel, LOG_UNIT]
                error += grid.errors[side, k, panel, ERROR] * math.exp(min(log_weight, 600.0))
        if k == 0 or order.top - 1 <= k <= order.top:
            logs = _log_joint(grid, k, panel) - log_p
            level = max(largest(logs), -1e308)
            values = exp(logs - level)
            error += error_of(values, integral(values)) * math.exp(min(level, 600.0))
    return error


@inline
def log_share_at_end(grid: Grid, order: Order, count: int, side: int, log_p: float) -> float:
    """Return the log density of the outermost ranked total at the grid's end, given the order."""
    k, panel, node = (order.ranked - 1, 0, 0) if side == BELOW else (0, count - 1, WIDTH - 1)
    rest = grid.log_rest[BELOW, k, panel, node] + grid.log_rest[ABOVE, k, panel, node]
    return grid.log_density[k, panel, node] + grid.log_step[panel, node] + rest - log_p


@nonallocating
def differentiate(
    work: Work,
    grid: Grid,
    order: Order,
    count: int,
    scratch: np.ndarray,
    log_p: float,
    weight: float,
    table_gradient: np.ndarray,
) -> None:
    """Credit the entrants with the gradient of the log-probability, times `weight`.

    Nudging a total up wins the ties with the entrant below and loses those with the one above. So
    no density is differentiated, and the gradient holds across kinks and at bounds.
    """
    has_unranked = order.ranked < order.entrants
    for panel in range(count):
        lost = repeat(0.0)
        for k in range(order.ranked):
            won, j = repeat(0.0), order.entrant_at[k]
            if k < order.ranked - 1 and not (has_unranked and k == order.top - 1):
                logs = load(grid.log_density, (k, panel, 0)) + load(grid.log_step, (panel, 0))
                logs += load(grid.log_rest, (ABOVE, k, panel, 0)) - log_p
                logs += load(grid.log_density, (k + 1, panel, 0))
                logs += load(grid.log_rest, (BELOW, k + 1, panel, 0))
                won = weight * exp(logs) * load(RULE, (WEIGHTS, 0))
            credit(work, j, noise_at(work, grid, j, panel), won - lost, table_gradient)
            lost = won
    for side in range(2):
        if has_unranked and 0 <= neighbour(order, side) < order.ranked:
            cross_unranked(work, grid, order, count, side, scratch, log_p, weight, table_gradient)
