"""The log-probability of an order under any independent noise, on panels that adapt to each row."""

import math

import numpy as np

from pymc_simplex._compile.jit import inline, kernel, nonallocating
from pymc_simplex._compile.rows import as_rows
from pymc_simplex._perturbed.argmax.kernels.noise_logs import ABOVE, BELOW
from pymc_simplex._perturbed.argmax.kernels.race import Results
from pymc_simplex._perturbed.argmax.kernels.readings import (
    SCALE_GRADIENT,
    X_GRADIENT,
    Work,
    enter_row,
    new_work,
)
from pymc_simplex._perturbed.noise.kernels.formulas import TABULATED
from pymc_simplex._perturbed.noise.kernels.survival_table import with_survival
from pymc_simplex._perturbed.noise.kernels.table import ORDER
from pymc_simplex._perturbed.rankings.kernels.adaptation import TOLERANCE, integrate_order
from pymc_simplex._perturbed.rankings.kernels.chain import differentiate
from pymc_simplex._perturbed.rankings.kernels.grid import Grid, Order, new_grid
from pymc_simplex._perturbed.rankings.kernels.order import read_order
from pymc_simplex._perturbed.rankings.kernels.panels import lay_panels, tail_length
from pymc_simplex._perturbed.rankings.kernels.windows import SCRATCH_SHAPE

_MOST_PANELS = 8192
# The grid then takes about 500 MB.
_MOST_CELLS = 400_000


@inline
def _arrange(
    work: Work, columns: np.ndarray, listed: int, offered: int, top: int, option_in: np.ndarray
) -> Order:
    """Turn `read_order`'s columns into an order, of which only unranked options are left out."""
    for j in range(offered):
        option_in[work.column_of[j]] = j
    for k in range(offered):
        columns[k] = option_in[columns[k]]
    if 0 < top < listed == offered - 1:  # A lone unranked option has a known place.
        lone = columns[listed]
        for k in range(listed, top, -1):
            columns[k] = columns[k - 1]
        columns[top], listed = lone, offered
    if listed == offered:  # The last needs no integral, since its CDF is known.
        return Order(columns, offered - 1, offered - 1, offered)
    return Order(columns, min(top, listed), listed, offered)


@nonallocating
def _integrate_rows(
    work: Work,
    grid: Grid,
    inputs: tuple[np.ndarray, ...],
    top: int,
    first_row: int,
    scratch: tuple[np.ndarray, ...],
    results: Results,
) -> tuple[int, int]:
    """Write the results from one row on. Stop at a row that needs more cells, and return both."""
    (x, scale, which, orders, cotangent), (lines, columns, option_in, listed_in) = inputs, scratch
    log_p, x_gradient, scale_gradient, table_gradient = results
    least_log = math.log(TOLERANCE / (2 * x.shape[1]))
    tails = tail_length(work, BELOW, least_log), tail_length(work, ABOVE, least_log)
    for row in range(first_row, len(x)):
        is_valid = enter_row(work, x, scale, which, row) >= 0
        listed, offered = read_order(x, orders, row, listed_in, columns)
        # With the worst listed too, a short order would not say which are the best.
        is_short = top < orders.shape[1] and listed < min(offered, orders.shape[1])
        is_impossible = listed < 0 or is_short
        if not is_valid or is_impossible or listed == 0 or offered < 2:
            log_p[row, 0] = np.nan if not is_valid else -np.inf if is_impossible else 0.0
            continue
        order = _arrange(work, columns, listed, offered, top, option_in)
        count = lay_panels(work, offered, tails, grid.panels)
        log_p[row, 0], cells = integrate_order(work, grid, order, count, lines, table_gradient)
        if len(grid.cells) < cells < _MOST_CELLS + 4 * offered:
            return row, cells
        weight = cotangent[row, 0] if cotangent.size else 0.0
        if weight != 0 and log_p[row, 0] > -np.inf:
            differentiate(work, grid, order, log_p[row, 0], weight, table_gradient)
            for j in range(offered):
                x_gradient[row, work.column_of[j]] = work.by_option[j, X_GRADIENT]
                scale_gradient[row, work.column_of[j]] = work.by_option[j, SCALE_GRADIENT]
    return len(x), 0


@kernel
def ranking(
    settings: np.ndarray,
    x: np.ndarray,
    scale: np.ndarray,
    shift: np.ndarray,
    which: np.ndarray,
    summary: np.ndarray,
    breakpoints: np.ndarray,
    table: np.ndarray,
    orders: np.ndarray,
    cotangent: np.ndarray,
) -> Results:
    """Do for orders what `race` does for choices.

    The third setting is how many of an order's entries count down from the best.
    """
    (rows, options), family, top = x.shape, settings[0], settings[2]
    if (
        scale.shape != x.shape
        or which.shape != x.shape
        or len(orders) != rows
        or (cotangent.size and cotangent.shape != (rows, 1))
    ):
        raise ValueError("the logits, the noise and the orders must have matching shapes")
    gradients = np.zeros(x.shape), np.zeros(x.shape), np.zeros((len(shift), ORDER))
    results = (np.zeros((rows, 1)), *gradients)
    if x.size == 0 or orders.size == 0:
        return results

    needs_survival = family == TABULATED and top < orders.shape[1]
    curves = with_survival(table, summary, breakpoints) if needs_survival else as_rows(table)
    work = new_work(family, summary, breakpoints, curves, options, 0)
    inputs = x, scale, which, orders, cotangent
    columns, option_in = np.empty(options, np.intp), np.empty(options, np.intp)
    row, cells = 0, 8 * options
    while row < rows:
        grid = new_grid(
            options, _MOST_PANELS + 5 * len(work.landmarks), min(2 * cells, max(cells, _MOST_CELLS))
        )
        scratch = np.empty(SCRATCH_SHAPE), columns, option_in, np.full(options, -1)
        row, cells = _integrate_rows(work, grid, inputs, top, row, scratch, results)
    return results
