"""The log-probability of an order under independent noise, on a grid that adapts to each row."""

import math

import numpy as np

from pymc_simplex._compile.jit import inline, kernel
from pymc_simplex._compile.lanes import WIDTH
from pymc_simplex._compile.rows import as_rows
from pymc_simplex._perturbed.kernels.noise_logs import ABOVE, BELOW
from pymc_simplex._perturbed.kernels.noise_table import ORDER
from pymc_simplex._perturbed.kernels.noises import LOGISTIC, NORMAL, TABULATED
from pymc_simplex._perturbed.kernels.normal_ranking import settle_normal_rows
from pymc_simplex._perturbed.kernels.order import read_order
from pymc_simplex._perturbed.kernels.panels import END, HORIZON, START
from pymc_simplex._perturbed.kernels.race import Results
from pymc_simplex._perturbed.kernels.race_readings import (
    SCALE_GRADIENT,
    X_GRADIENT,
    Work,
    enter_row,
    new_work,
)
from pymc_simplex._perturbed.kernels.ranking_chain import (
    differentiate,
    log_probability,
    log_share_at_end,
    panel_error,
)
from pymc_simplex._perturbed.kernels.ranking_grid import Grid, Order, lay_panels, new_grid, refine
from pymc_simplex._perturbed.kernels.ranking_unranked import SCRATCH_LINES, is_between
from pymc_simplex._perturbed.kernels.scratch import new_lanes
from pymc_simplex._perturbed.kernels.survival_table import with_survival

_TOLERANCE, _TAIL_TOLERANCE = 1e-9, 2e-10
# A row that is still this wrong when its rounds or its panels run out gets NaN, unless its estimate
# is below the second number. Then it was too steep to resolve, and counts as impossible.
_WORST_ERROR, _STEEP_LOG = 1e-4, -1e4
# Below this, a logarithm has too few digits after its point to integrate with. It counts as -inf.
_LEAST_LOG = -1e12
_MOST_ROUNDS = 120
# Places times panels. The grid then takes under 500 MB.
_MOST_LINES = 600_000
# An unranked entrant between two ranked ones is read on every pair of panels, in every round. This
# many readings take a few seconds.
_MOST_PAIRS = 20_000_000


@inline
def _arrange(
    work: Work, columns: np.ndarray, listed: int, offered: int, top: int, entrant_in: np.ndarray
) -> Order:
    """Turn `read_order`'s columns into entrants. A lone unranked one has a known place."""
    for j in range(offered):
        entrant_in[work.column_of[j]] = j
    for k in range(offered):
        columns[k] = entrant_in[columns[k]]
    if offered == listed + 1:
        lone = columns[listed]
        for k in range(listed, top, -1):
            columns[k] = columns[k - 1]
        columns[top] = lone
    if offered <= listed + 1:
        return Order(columns, offered, offered, offered)
    return Order(columns, top, listed, offered)


@inline
def _plan(
    grid: Grid, order: Order, count: int, log_p: float, parts: np.ndarray
) -> tuple[int, float, bool, bool]:
    """Decide each panel's parts. Return the panels to add, the error, and which ends to extend."""
    # Far in a tail, the logarithms' own rounding errors exceed the tolerance.
    slack = 1 + 1e-8 * abs(log_p)
    added, worst = 0, 0.0
    for panel in range(count):
        error = panel_error(grid, order, panel, log_p)
        parts[panel] = 1 if error <= _TOLERANCE * slack else 2
        added, worst = added + parts[panel] - 1, max(worst, error)
    least = math.log(_TAIL_TOLERANCE * slack)
    down = log_share_at_end(grid, order, count, BELOW, log_p) > least
    up = log_share_at_end(grid, order, count, ABOVE, log_p) > least
    down &= grid.panels[0, START] > -HORIZON / 2
    up &= grid.panels[count - 1, END] < HORIZON / 2
    return added + down + up, worst, down, up


@kernel
def ranking(
    settings: np.ndarray,
    x: np.ndarray,
    scale: np.ndarray,
    shift: np.ndarray,
    which: np.ndarray,
    outline: np.ndarray,
    marks: np.ndarray,
    table: np.ndarray,
    orders: np.ndarray,
    cotangent: np.ndarray,
) -> Results:
    """Do for orders what `race` does for choices.

    The third setting is how many of an order's entries count down from the best.
    """
    (rows, options), top = x.shape, settings[2]
    if (
        scale.shape != x.shape
        or which.shape != x.shape
        or len(orders) != rows
        or (cotangent.size and cotangent.shape != (rows, 1))
    ):
        raise ValueError("the logits, the noise and the orders must have matching shapes")
    top = min(top, orders.shape[1])
    log_p, x_gradient, scale_gradient = np.zeros((rows, 1)), np.zeros(x.shape), np.zeros(x.shape)
    table_gradient = np.zeros((len(shift), ORDER))
    if x.size == 0 or orders.size == 0:
        return log_p, x_gradient, scale_gradient, table_gradient

    is_settled = np.zeros(rows, np.bool_)
    if settings[0] == NORMAL and (top == 0 or top == orders.shape[1]):
        found = settle_normal_rows(
            as_rows(x), as_rows(scale), orders, top == 0, x_gradient, scale_gradient
        )
        for row in range(rows):
            log_p[row, 0], is_settled[row] = found[row], not np.isnan(found[row])
            for j in range(options):
                x_gradient[row, j] *= cotangent[row, 0] if cotangent.size else 0.0
                scale_gradient[row, j] *= cotangent[row, 0] if cotangent.size else 0.0

    needs_survival = settings[0] == TABULATED and top < orders.shape[1]
    curves = with_survival(table, outline, marks) if needs_survival else as_rows(table)
    work = new_work(settings[0], outline, marks, curves, options, 0)
    places = options if 0 < top < orders.shape[1] else min(options, orders.shape[1] + 1)
    most_panels = 2048 + 8 * len(work.landmarks)
    panels, parts = np.empty((most_panels, 4)), np.empty(most_panels, np.intp)
    grid = new_grid(panels, 0, 0)
    scratch = new_lanes(places * SCRATCH_LINES).reshape(places, SCRATCH_LINES, WIDTH)
    columns, entrant_in = np.empty(options, np.intp), np.empty(options, np.intp)
    listed_in = np.full(options, -1)
    for row in range(rows):
        if is_settled[row]:
            continue
        is_valid = enter_row(work, x, scale, which, row) >= 0
        listed, offered = read_order(x, orders, row, listed_in, columns)
        if not is_valid or listed < 0 or offered < 2:
            log_p[row, 0] = np.nan if not is_valid else -np.inf if listed < 0 else 0.0
            continue
        order = _arrange(work, columns, listed, offered, top, entrant_in)
        kept = order.entrants if is_between(order) else order.ranked
        count, result, error = lay_panels(work, offered, panels), np.nan, np.inf
        room = min(most_panels, _MOST_LINES // kept)
        between = offered - order.ranked if is_between(order) else 0
        pairs_left = _MOST_PAIRS + 16 * between * count**2
        if count > room:
            log_p[row, 0] = np.nan
            continue
        if work.family == LOGISTIC and kept == offered and 2 * count + 2 <= room:
            # Spare the first round, which would nearly always ask for these panels.
            for panel in range(count):
                parts[panel] = 2 if order.ranked > 4 * count else 1
            count = refine(panels, count, parts, True, True)
        for turn in range(_MOST_ROUNDS):
            if count > len(grid.offset) or kept > len(grid.log_density):
                grid = new_grid(panels, kept, min(2 * count, room))
            result = log_probability(work, grid, order, count, scratch, table_gradient)
            if result < _LEAST_LOG:
                result, error = -np.inf, 0.0
                break
            added, error, down, up = _plan(grid, order, count, result, parts)
            pairs_left -= between * (count + added) ** 2
            if added == 0 or count + added > room or pairs_left < 0 or turn == _MOST_ROUNDS - 1:
                break
            count = refine(panels, count, parts, down, up)
        if not error < _WORST_ERROR:
            result = -np.inf if result < _STEEP_LOG else np.nan
        log_p[row, 0] = np.minimum(result, 0.0)
        weight = cotangent[row, 0] if cotangent.size else 0.0
        if weight != 0 and log_p[row, 0] > -np.inf:
            differentiate(work, grid, order, count, scratch, result, weight, table_gradient)
            for j in range(offered):
                x_gradient[row, work.column_of[j]] = work.entrants[j, X_GRADIENT]
                scale_gradient[row, work.column_of[j]] = work.entrants[j, SCALE_GRADIENT]
    return log_p, x_gradient, scale_gradient, table_gradient
