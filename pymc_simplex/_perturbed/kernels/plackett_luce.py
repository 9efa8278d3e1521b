"""The log-probability of the top of an order under Gumbel noise of one scale, in closed form.

Each place is a softmax choice among the options that are left. With q_k the share of the option in
place k among those left, the derivative in its logit is 1 - q_k R_k, where R_1 = 1 and
R_{k+1} = 1 + (1 - q_k) R_k.
"""

import math

import numpy as np

from pymc_simplex._compile.elementary import exp
from pymc_simplex._compile.jit import inline, kernel
from pymc_simplex._compile.lanes import WIDTH, load, maximum, store, where
from pymc_simplex._perturbed.kernels.order import read_order

_BLOCK = 32


@inline
def _share_out(ratios: np.ndarray, listed: int) -> float:
    """Turn the signed ratios into the shares q, and return the log of the listed places' masses.

    A place's mass is the sum of exponentials of the options left, in units of the best of them.
    """
    mass, product, log_product = 0.0, 1.0, 0.0
    for k in range(len(ratios) - 1, -1, -1):
        own, shrinkage = (1.0, -ratios[k]) if ratios[k] < 0 else (ratios[k], 1.0)
        mass = mass * shrinkage + own
        ratios[k], product = own / mass, product * (mass if k < listed else 1.0)
        if product > 1e200:
            log_product, product = log_product + math.log(product), 1.0
    return log_product + math.log(product)


@kernel
def plackett_luce(x: np.ndarray, orders: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the log-probability of each row's order, and its gradient in that row of `x`."""
    rows, options = x.shape
    if len(orders) != rows:
        raise ValueError("there must be one order for each row of logits")
    log_p, gradient = np.full(rows, -np.inf), np.zeros((rows, options))
    listed_in, counts = np.full(options, -1), np.empty((_BLOCK, 2), np.intp)
    columns, ratios = np.empty((_BLOCK, options), np.intp), np.zeros(_BLOCK * options + WIDTH)
    for first in range(0, rows, _BLOCK):
        # From the worst up, each score is compared with the best so far. The exponentials of those
        # gaps are taken for a whole block at once, and keep the gap's sign.
        at = 0
        for i in range(min(_BLOCK, rows - first)):
            row, best, exponent = first + i, -np.inf, 0.0
            listed, offered = read_order(x, orders, row, listed_in, columns[i])
            for j in range(options):
                if not x[row, j] < np.inf:
                    log_p[row], listed = np.nan, -1
            counts[i, 0], counts[i, 1] = listed, offered
            if listed < 0:
                continue
            for k in range(offered - 1, -1, -1):
                score = x[row, np.uintp(columns[i, k])]
                ratios[np.uintp(at + k)], best = score - best, max(best, score)
                exponent += score - best if k < listed else 0.0
            log_p[row], at = exponent, at + offered
        for start in range(0, at, WIDTH):
            gap = load(ratios, start)
            store(ratios, start, where(gap > 0.0, -maximum(exp(-gap), 1e-300), exp(gap)))
        at = 0
        for i in range(min(_BLOCK, rows - first)):
            row, listed, offered = first + i, counts[i, 0], counts[i, 1]
            if listed >= 0:
                shares = ratios[at : at + offered]
                log_p[row] -= _share_out(shares, listed)
                at, passed = at + offered, 0.0
                for k in range(offered):
                    passed += k < listed
                    gradient[row, np.uintp(columns[i, k])] = (k < listed) - shares[k] * passed
                    passed *= 1 - shares[k]
    return log_p, gradient
