"""The top of an order under normal noise, for 32 rows at a time.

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

_EFFORTS = (1.0, 1.3, 2.0)
# In units of the smallest scale. Beyond it, the tilts would cancel too many digits.
_LARGEST_LEAD = 1e4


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
    x_gradient: np.ndarray,
    scale_gradient: np.ndarray,
) -> np.ndarray:
    """Return log-probabilities and write their gradients. A row that is left over gets NaN."""
    rows, options = x.shape
    log_p, results = np.full(rows, np.nan), np.empty(WIDTH)
    columns, listed_in = np.empty((rows, options), np.intp), np.full(options, -1)
    entrants_in, finest, queue = np.zeros(rows, np.intp), np.empty(rows), np.empty(rows, np.intp)
    for row in range(rows):
        listed, offered = read_order(x, orders, row, listed_in, columns[row])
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
        for effort in _EFFORTS:
            left_over = 0
            for first in range(0, queued, WIDTH):
                for lane in range(WIDTH):
                    row = queue[min(first + lane, queued - 1)]
                    best, unit = x[row, columns[row, 0]], finest[row]
                    for k, j in enumerate(columns[row, :entrants]):
                        places[X, k, lane] = (x[row, j] - best) / unit
                        places[SCALE, k, lane] = scale[row, j] / unit
                store(
                    results, 0, integrate_on_windows(places, min(entrants, orders.shape[1]), effort)
                )
                for lane in range(min(WIDTH, queued - first)):
                    row = queue[first + lane]
                    if np.isnan(results[lane]):
                        queue[left_over], left_over = row, left_over + 1
                        continue
                    log_p[row] = results[lane]
                    for k, j in enumerate(columns[row, :entrants]):
                        x_gradient[row, j] = places[X_GRADIENT, k, lane] / finest[row]
                        scale_gradient[row, j] = places[SCALE_GRADIENT, k, lane] / finest[row]
            queued = left_over
    return log_p
