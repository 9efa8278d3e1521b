"""Finding where each total lies given the order, and how fine the panels must be there.

A long order, or one that defies its scores, makes G and H of `chain.py` too steep for a polynomial
on a wide panel. So the chain is first run in logarithms, with each integrand taken as exponential
from one node to the next. That has only a few digits, but it has them at any steepness.
"""

import math

import numpy as np

from pymc_simplex._compile.elementary import exp, log
from pymc_simplex._compile.jit import inline, nonallocating
from pymc_simplex._compile.lanes import (
    WIDTH,
    Lanes,
    any_of,
    largest,
    load,
    maximum,
    minimum,
    repeat,
    store,
    where,
)
from pymc_simplex._perturbed.argmax.kernels.noise_logs import ABOVE, BELOW
from pymc_simplex._perturbed.kernels.gauss_rule import CLOSED_NODES, RULE, WEIGHTS, integral
from pymc_simplex._perturbed.rankings.kernels.grid import (
    DENSITY,
    JOINT,
    OFFSET,
    STEP,
    TIE,
    Grid,
    Order,
    window,
)

# The lines of scratch, which have a spare entry at each end.
_LOGS, _OFFSETS, _PEAKS, _SHRINKS, _MASSES = range(5)
SCRATCH_SHAPE = (5, WIDTH + 2)
# A window leaves out the nodes where its total's density is below this.
_NEGLIGIBLE = 1e-16
# How far log G may rise across a panel on which log H falls as far, before rounding errors show.
_MOST_RISE = 15.0
_MOST_PARTS = 64
# How much of a total one node may hold: to place its window, and if the estimate is to be final.
_MOST_SHARE, _FINAL_SHARE = 0.99, 0.08


@inline
def _log_running(
    logs: Lanes, offset: Lanes, log_carried: float, side: int, lines: np.ndarray
) -> tuple[Lanes, float]:
    """Return the logs of a running integral at a panel's nodes, and at its far end."""
    first, step = (1, 1) if side == BELOW else (WIDTH, -1)
    store(lines, (_LOGS, 1), logs)
    store(lines, (_OFFSETS, 1), offset)
    lines[_LOGS, first - step], lines[_OFFSETS, first - step] = -np.inf, lines[_OFFSETS, first]
    # Each node's unit is the highest value so far.
    peak = lines[_PEAKS, first - step] = max(log_carried, -1e300)
    for turn in range(WIDTH):
        node = np.uintp(first + turn * step)
        peak = lines[_PEAKS, node] = max(peak, lines[_LOGS, node])
    peaks, previous = load(lines, (_PEAKS, 1)), load(lines, (_LOGS, 1 - step))
    here, before, rise = exp(logs - peaks), exp(previous - peaks), logs - previous
    # The mean of an exponential between two values. From zero, the integrand rises as a power.
    mean = where(abs(rise) < 1e-4, 0.5 * (here + before), (here - before) / rise)
    mean = where(abs(rise) < np.inf, mean, 0.1 * (here + before))
    store(lines, (_MASSES, 1), mean * abs(offset - load(lines, (_OFFSETS, 1 - step))))
    store(lines, (_SHRINKS, 1), exp(load(lines, (_PEAKS, 1 - step)) - peaks))
    mass = 1.0 if log_carried > -np.inf else 0.0
    for turn in range(WIDTH):
        node = np.uintp(first + turn * step)
        mass = lines[_MASSES, node] = mass * lines[_SHRINKS, node] + lines[_MASSES, node]
    return peaks + log(load(lines, (_MASSES, 1))), peak + math.log(mass)


@inline
def _log_integrand(grid: Grid, k: int, panel: int, side: int) -> Lanes:
    cell = window(grid, k)[2] + panel
    return load(grid.cells, (cell, DENSITY, 0)) + load(grid.cells, (cell, side, 0))


@nonallocating
def estimate(grid: Grid, order: Order, count: int, lines: np.ndarray) -> float:
    """Go from log densities on whole windows to each cell's JOINT and TIE, and estimate logp."""
    cells, log_p = grid.cells, -np.inf
    for turn in range(order.ranked):
        for side in range(2):
            k = order.ranked - 1 - turn if side == BELOW else turn
            running, log_carried = repeat(0.0), -np.inf
            for step in range(count):
                panel = step if side == BELOW else count - 1 - step
                if turn:
                    logs = _log_integrand(grid, k + 1 if side == BELOW else k - 1, panel, side)
                    offset = load(grid.nodes, (panel, OFFSET, 0))
                    running, log_carried = _log_running(logs, offset, log_carried, side, lines)
                store(cells, (window(grid, k)[2] + panel, side, 0), running)
    for k in range(order.ranked - 1, -1, -1):
        # Each place has its own estimate of the probability, by which it is divided.
        shift, level, mass = window(grid, k)[2], -1e300, 1e-100
        for panel in range(count):
            logs = _log_integrand(grid, k, panel, ABOVE) + load(cells, (shift + panel, BELOW, 0))
            store(cells, (shift + panel, JOINT, 0), logs)
            level = max(level, largest(logs))
        for panel in range(count):
            joint = exp(load(cells, (shift + panel, JOINT, 0)) - level)
            joint *= load(grid.nodes, (panel, STEP, 0))
            store(cells, (shift + panel, JOINT, 0), joint)
            mass += integral(joint)
        for panel in range(count):
            joint, tie = load(cells, (shift + panel, JOINT, 0)) * (1 / mass), repeat(0.0)
            if k + 1 < order.ranked and any_of(joint > 0.0):
                logs = _log_integrand(grid, k + 1, panel, BELOW)
                slope = exp(minimum(logs - load(cells, (shift + panel, BELOW, 0)), 600.0))
                tie = where(joint > 0.0, joint * slope, 0.0)
            store(cells, (shift + panel, JOINT, 0), joint)
            store(cells, (shift + panel, TIE, 0), tie)
        log_p = level + math.log(mass)
    return log_p


@nonallocating
def split_coarse(grid: Grid, order: Order, count: int, is_final: bool) -> int:
    """Split the panels where one node has too much of a total. Count the panels to be added."""
    # The outer nodes have no weight in the rule, but a peak can hide there.
    added, weights = 0, maximum(load(RULE, (WEIGHTS, 0)), RULE[WEIGHTS, 1])
    for panel in range(count):
        grid.parts[panel] = 1
        for k in range(order.ranked):
            joint = load(grid.cells, (window(grid, k)[2] + panel, JOINT, 0))
            if any_of(joint * weights > (_FINAL_SHARE if is_final else _MOST_SHARE)):
                grid.parts[panel] = 3
        added += grid.parts[panel] - 1
    return added


@nonallocating
def find_windows(grid: Grid, order: Order, count: int) -> int:
    """Write the spans, and the parts that fit each panel for polynomials. Count those added."""
    cells, added = grid.cells, 0
    for k in range(order.ranked):
        shift, low, high = window(grid, k)[2], count * WIDTH, 0
        for panel in range(count):
            if any_of(load(cells, (shift + panel, JOINT, 0)) > _NEGLIGIBLE):
                for node in range(WIDTH):
                    if cells[shift + panel, JOINT, node] > _NEGLIGIBLE:
                        low, high = min(low, panel * WIDTH + node), panel * WIDTH + node
        for side, node in ((BELOW, max(min(low, high) - 1, 0)), (ABOVE, high + 1)):
            margin = 1e-9 if side == ABOVE else -1e-9
            position = node // WIDTH + RULE[CLOSED_NODES, node % WIDTH] + margin
            grid.spans[k, side] = max(0.0, min(position, count))
    for panel in range(count):
        needed, step = repeat(1.0), load(grid.nodes, (panel, STEP, 0))
        for k in range(order.ranked - 1):
            cell, other = window(grid, k)[2] + panel, window(grid, k + 1)[2] + panel
            joint = maximum(load(cells, (cell, JOINT, 0)), load(cells, (other, JOINT, 0)))
            # The lesser of the slopes of log G_k and log H_{k+1}, where either total is likely.
            rise = load(cells, (cell, TIE, 0)) / joint * step
            needed = maximum(where(joint > 0.01, rise * (1 / _MOST_RISE), 0.0), needed)
        grid.parts[panel] = math.ceil(min(largest(needed), _MOST_PARTS))
        added += grid.parts[panel] - 1
    return added
