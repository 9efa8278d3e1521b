"""The top or the bottom of an order under normal noise, for 32 rows at a time.

Rows that `normal_ranking_grid.py` can't settle to its tolerance are left for the adaptive rule.
"""

import numpy as np

from pymc_simplex._compile.jit import inline, subroutine
from pymc_simplex._compile.lanes import WIDTH, store
from pymc_simplex._perturbed.kernels.normal_ranking_grid import integrate_on_windows
from pymc_simplex._perturbed.kernels.normal_ranking_tilts import (
    FIELDS,
    SCALE,
    SCALE_GRADIENT,
    X_GRADIENT,
    X,
)
from pymc_simplex._perturbed.kernels.order import read_order
from pymc_simplex._perturbed.kernels.scratch import new_lanes

# The effort of each attempt, and how many rows share a grid. A row may need one to itself.
_ATTEMPTS = ((1.0, WIDTH), (1.3, WIDTH), (2.0, WIDTH), (1.3, 1))
# In units of the smallest scale. Beyond it, the tilts would cancel too many digits.
_LARGEST_LEAD = 1e6


@inline
def _finest_scale(x: np.ndarray, scale: np.ndarray, columns: np.ndarray) -> float:
    """Return a row's smallest scale, or NaN if the row is not for this rule."""
    finest, is_valid = np.inf, True
    for j in columns:
        finest = min(finest, scale[j])
    for j in columns:
        is_valid &= abs(x[j] - x[columns[0]]) + scale[j] < _LARGEST_LEAD * finest
    for j in range(len(x)):
        is_valid &= x[j] < np.inf and 0 < scale[j] < np.inf
    return finest if is_valid else np.nan


@subroutine
def settle_normal_rows(
    x: np.ndarray,
    scale: np.ndarray,
    orders: np.ndarray,
    is_bottom: bool,
    x_gradient: np.ndarray,
    scale_gradient: np.ndarray,
) -> np.ndarray:
    """Return log-probabilities and write their gradients. A row that is left over gets NaN.

    The noise is symmetric, so the bottom of an order is the top for the negated scores, reversed.
    """
    (rows, options), sign = x.shape, -1.0 if is_bottom else 1.0
    log_p, results = np.full(rows, np.nan), np.empty(WIDTH)
    columns, listed_in = np.empty((rows, options), np.intp), np.full(options, -1)
    entrants_in, finest, queue = np.zeros(rows, np.intp), np.empty(rows), np.empty(rows, np.intp)
    for row in range(rows):
        listed, offered = read_order(x, orders, row, listed_in, columns[row])
        if is_bottom:
            for k in range(listed // 2):
                other = listed - 1 - k
                columns[row, k], columns[row, other] = columns[row, other], columns[row, k]
        if listed > 0:
            finest[row] = _finest_scale(x[row], scale[row], columns[row, :offered])
            entrants_in[row] = offered if finest[row] > 0 else 0

    # Rows with the same number of entrants share the lanes.
    for entrants in range(2, options + 1):
        queued = 0
        for row in range(rows):
            queue[queued] = row
            queued += entrants_in[row] == entrants
        if queued == 0:
            continue
        places = new_lanes(FIELDS * entrants).reshape(FIELDS, entrants, WIDTH)
        for effort, together in _ATTEMPTS:
            left_over = 0
            for first in range(0, queued, together):
                lanes = min(together, queued - first)
                for lane in range(WIDTH):
                    row = queue[first + min(lane, lanes - 1)]
                    best, unit = x[row, columns[row, 0]], finest[row]
                    for k, j in enumerate(columns[row, :entrants]):
                        places[X, k, lane] = sign * (x[row, j] - best) / unit
                        places[SCALE, k, lane] = scale[row, j] / unit
                store(
                    results, 0, integrate_on_windows(places, min(entrants, orders.shape[1]), effort)
                )
                for lane in range(lanes):
                    row = queue[first + lane]
                    if np.isnan(results[lane]):
                        queue[left_over], left_over = row, left_over + 1
                        continue
                    log_p[row] = results[lane]
                    for k, j in enumerate(columns[row, :entrants]):
                        x_gradient[row, j] = sign * places[X_GRADIENT, k, lane] / finest[row]
                        scale_gradient[row, j] = places[SCALE_GRADIENT, k, lane] / finest[row]
            queued = left_over
    return log_p
