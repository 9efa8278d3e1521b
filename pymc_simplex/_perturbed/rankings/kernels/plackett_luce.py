"""The log-probability of the top of an order under Gumbel noise of one scale, in closed form.

Each place is a softmax choice among the options that are left. With q_k the share of the option in
place k among those left, the derivative in its logit is 1 - q_k R_k, where R_1 = 1 and
R_{k+1} = 1 + (1 - q_k) R_k.
"""

import numpy as np

from pymc_simplex._compile.elementary import exp, log
from pymc_simplex._compile.jit import inline, kernel, nonallocating
from pymc_simplex._compile.lanes import WIDTH, Lanes, any_of, load, maximum, repeat, store, where
from pymc_simplex._perturbed.kernels.scratch import new_lanes
from pymc_simplex._perturbed.rankings.kernels.order import read_order


@inline
def _in_lanes(places: np.ndarray, count: int, listed: Lanes) -> Lanes:
    """Take a row's ordered scores in each lane. Return its logp, and leave its gradient."""
    # From the worst up. The mass is the sum of exponentials so far, in units of the best score.
    best, mass, product, log_p = repeat(-np.inf), repeat(0.0), repeat(1.0), repeat(0.0)
    for k in range(count - 1, -1, -1):
        score = load(places, (k, 0))
        gap = where(score > -np.inf, score - best, -np.inf)
        ratio, leads = exp(-abs(gap)), gap > 0.0
        own = where(leads, 1.0, ratio)
        best, mass = maximum(score, best), mass * where(leads, ratio, 1.0) + own
        store(places, (k, 0), own / maximum(mass, 1.0))
        log_p += where((listed > k) & ~leads, gap, 0.0)
        product *= where(listed > k, mass, 1.0)
        if any_of(product > 1e200):
            log_p, product = log_p - log(product), repeat(1.0)
    passed = repeat(0.0)
    for k in range(count):
        share, is_listed = load(places, (k, 0)), where(listed > k, 1.0, 0.0)
        store(places, (k, 0), is_listed - share * (passed + is_listed))
        passed = (passed + is_listed) * (1.0 - share)
    return log_p - log(product)


@nonallocating
def _gather(
    x: np.ndarray,
    orders: np.ndarray,
    first: int,
    lanes: int,
    listed_in: np.ndarray,
    columns: np.ndarray,
    places: np.ndarray,
    listed: np.ndarray,
    offered: np.ndarray,
    log_p: np.ndarray,
) -> int:
    """Put each row's scores in its lane, in order. Settle the bad rows, and count the places."""
    options, count = x.shape[1], 0
    for k in range(options):
        store(places, (k, 0), repeat(-np.inf))
    for lane in range(lanes):
        row, is_valid = first + lane, True
        listed[lane], offered[lane] = read_order(x, orders, row, listed_in, columns[lane])
        for j in range(options):
            is_valid &= x[np.uintp(row), j] < np.inf
        if listed[lane] < 0 or not is_valid:
            log_p[row], listed[lane], offered[lane] = -np.inf if is_valid else np.nan, 0, 0
        for k in range(offered[lane]):
            places[k, lane] = x[np.uintp(row), np.uintp(columns[lane, k])]
        count = max(count, offered[lane])
    return count


@kernel
def plackett_luce(x: np.ndarray, orders: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the log-probability of each row's order, and its gradient in that row of `x`."""
    rows, options = x.shape
    if len(orders) != rows:
        raise ValueError("there must be one order for each row of logits")
    log_p, gradient = np.zeros(rows), np.zeros((rows, options))
    listed_in, columns = np.full(options, -1), np.empty((WIDTH, options), np.intp)
    places, offered, listed, results = (
        new_lanes(options),
        np.empty(WIDTH, np.intp),
        np.zeros(WIDTH),
        np.empty(WIDTH),
    )
    for first in range(0, rows, WIDTH):
        lanes = min(WIDTH, rows - first)
        count = _gather(x, orders, first, lanes, listed_in, columns, places, listed, offered, log_p)
        store(results, 0, _in_lanes(places, count, load(listed, 0)))
        for lane in range(lanes):
            log_p[first + lane] += results[lane]
            for k in range(offered[lane]):
                gradient[np.uintp(first + lane), np.uintp(columns[lane, k])] = places[k, lane]
    return log_p, gradient
