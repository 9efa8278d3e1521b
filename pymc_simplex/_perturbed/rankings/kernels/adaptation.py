"""Refining one row's panels and windows until its log-probability is accurate."""

import numpy as np

from pymc_simplex._compile.jit import inline
from pymc_simplex._compile.lanes import WIDTH
from pymc_simplex._perturbed.argmax.kernels.noise_logs import ABOVE, BELOW
from pymc_simplex._perturbed.argmax.kernels.panels import END, HORIZON, START
from pymc_simplex._perturbed.argmax.kernels.readings import SCALE, Work
from pymc_simplex._perturbed.noise.kernels.formulas import LOGISTIC, NORMAL
from pymc_simplex._perturbed.rankings.kernels.chain import condition_on_order, log_probability
from pymc_simplex._perturbed.rankings.kernels.densities import read_densities
from pymc_simplex._perturbed.rankings.kernels.grid import (
    JOINT,
    Grid,
    Order,
    is_between,
    lay_cells,
    window,
)
from pymc_simplex._perturbed.rankings.kernels.panels import cut_at_kinks, refine
from pymc_simplex._perturbed.rankings.kernels.windows import estimate, find_windows, split_coarse

# For each panel's error, and for a total's density at the grid's end or at its own window's.
TOLERANCE, _WINDOW_TOLERANCE = 1e-9, 1e-12
# A row that is still this wrong when its rounds or its room run out gets NaN.
_WORST_ERROR = 1e-4
# Polynomials would need too many panels below this logp, so the estimate in logarithms stands.
_STEEP_LOG = -5e4
# Below this, a logarithm has too few digits after its point to integrate with. It counts as -inf.
_LEAST_LOG = -1e12
# An order with more places than this has its windows found first.
_SHORT_ORDER = 38
# A shorter one starts with each panel in one more part for this many places.
_PLACES_PER_PART = 13
_MOST_ROUNDS = 120
# An unranked option between two ranked ones is read on every pair of panels, in every round. This
# many readings take a few seconds.
_MOST_PAIRS = 20_000_000
# A row's stages: polynomials on whole windows, the search for windows, and polynomials on those.
_WHOLE, _SEARCH, _WINDOWED = range(3)


@inline
def _is_cut_off(grid: Grid, order: Order, count: int, side: int, slack: float) -> tuple[bool, bool]:
    """Tell whether some total goes on past its window on this side, and whether past the grid."""
    past_window = past_grid = False
    for k in range(order.ranked):
        first, stop, shift = window(grid, k)
        panel, node = (first, 0) if side == BELOW else (stop - 1, WIDTH - 1)
        density = grid.cells[shift + panel, JOINT, node]
        if panel != (0 if side == BELOW else count - 1):
            past_window |= density > _WINDOW_TOLERANCE * slack
        elif abs(grid.panels[panel, START if side == BELOW else END]) < HORIZON / 2:
            past_grid |= density > TOLERANCE * slack
    return past_window or past_grid, past_grid


@inline
def _widen(spans: np.ndarray, count: int, down: bool, up: bool) -> None:
    for k in range(len(spans)):
        more = 1 + (spans[k, ABOVE] - spans[k, BELOW]) // 8
        spans[k, BELOW] = max(spans[k, BELOW] - down * more, 0.0)
        spans[k, ABOVE] = min(spans[k, ABOVE] + up * more, count)


@inline
def _least_gain(work: Work, order: Order, count: int) -> float:
    """Return how far a Gauss rule is trusted to shrink roughness, which may hide a fine detail.

    A smooth density has none, if all the options share one scale and their two first panels.
    """
    is_plain = count == 2 and work.family in (NORMAL, LOGISTIC)
    for j in range(1, order.offered):
        is_plain &= work.by_option[j, SCALE] == work.by_option[0, SCALE]
    return 1e-5 if is_plain else 1e-3


@inline
def _split_rough(grid: Grid, count: int, slack: float) -> tuple[int, float]:
    """Split the panels whose errors are too large. Count those added, and find the worst."""
    added, worst = 0, 0.0
    for panel in range(count):
        error = grid.panel_errors[panel] if grid.panel_errors[panel] < np.inf else np.inf
        grid.parts[panel] = 1 if error <= TOLERANCE * slack else 2
        added, worst = added + grid.parts[panel] - 1, max(worst, error)
    return added, worst


@inline
def integrate_order(
    work: Work,
    grid: Grid,
    order: Order,
    count: int,
    lines: np.ndarray,
    table_gradient: np.ndarray,
) -> tuple[float, int]:
    """Start from `count` panels, and leave the grid ready for `differentiate`.

    Returns the log-probability and the cells that it took. If the grid has fewer, it is unfinished.
    """
    panels, spans = grid.panels, grid.spans[: order.ranked]
    room = len(panels) - len(work.landmarks)  # Each kink may yet add a panel.
    between = order.offered - order.ranked if is_between(order) else 0
    least_gain = _least_gain(work, order, count)
    stage = _SEARCH if order.ranked > _SHORT_ORDER and not between else _WHOLE
    if stage == _WHOLE and count <= 3 and order.ranked >= _PLACES_PER_PART:
        for panel in range(count):
            grid.parts[panel] = 1 + order.ranked // _PLACES_PER_PART
        count = refine(panels, spans[:0], count, grid.parts, False, False)
    pairs_left = _MOST_PAIRS + 16 * between * (count + order.offered) ** 2
    log_p, error, cells = np.nan, np.inf, 0
    for turn in range(_MOST_ROUNDS):
        if stage != _WINDOWED:
            for k in range(order.ranked):
                spans[k, BELOW], spans[k, ABOVE] = 0.0, count
        if stage != _SEARCH:
            count = cut_at_kinks(work, order, panels, spans, count)
        cells = max(lay_cells(grid, order, count), count)
        if cells > len(grid.cells):
            error = np.inf
            break
        read_densities(work, grid, order, count, stage == _SEARCH)
        if stage == _SEARCH:
            log_p = estimate(grid, order, count, lines)
        else:
            log_p = log_probability(work, grid, order, table_gradient)
        if log_p < _LEAST_LOG:
            return -np.inf, cells
        # Far in a tail, the logarithms' own rounding errors exceed the tolerance.
        slack, is_steep = 1 + 1e-8 * abs(log_p), log_p < _STEEP_LOG and order.ranked > 1
        if stage == _SEARCH:
            added, error = split_coarse(grid, order, count, is_steep), 0.0 if is_steep else np.inf
        else:
            condition_on_order(grid, order, count, log_p, least_gain)
            added, error = _split_rough(grid, count, slack)
        if stage == _WHOLE and error > 0.1 and not between:
            stage = _SEARCH
            continue
        lower, down = _is_cut_off(grid, order, count, BELOW, slack)
        higher, up = _is_cut_off(grid, order, count, ABOVE, slack)
        if added == 0 and not (lower or higher):
            if stage != _SEARCH or is_steep:
                break
            added, stage = find_windows(grid, order, count), _WINDOWED
        pairs_left -= between * (count + added) ** 2
        if count + added + 2 > room or pairs_left < 0 or turn == _MOST_ROUNDS - 1:
            break
        count = refine(panels, spans, count, grid.parts, down, up)
        _widen(spans, count, lower, higher)
    if not error < _WORST_ERROR:
        return -np.inf if log_p < -1e4 else np.nan, cells
    return min(log_p, 0.0), cells
