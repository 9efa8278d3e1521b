"""The log-probability of the top of an order under Gumbel noise of one scale, in closed form.

Each place is a softmax choice among the options that are left. With q_k the share of the option in
place k among those left, the derivative in its logit is 1 - q_k R_k, where R_1 = 1 and
R_{k+1} = 1 + (1 - q_k) R_k.
"""

import math

import numpy as np

from pymc_simplex._compile.jit import kernel
from pymc_simplex._perturbed.kernels.order import read_order


@kernel
def plackett_luce(x: np.ndarray, orders: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the log-probability of each row's order, and its gradient in that row of `x`."""
    rows, options = x.shape
    if len(orders) != rows:
        raise ValueError("there must be one order for each row of logits")
    log_p, gradient = np.full(rows, -np.inf), np.zeros((rows, options))
    columns, listed_in, share = np.empty(options, np.intp), np.full(options, -1), np.empty(options)
    for row in range(rows):
        listed, offered = read_order(x, orders, row, listed_in, columns)
        for j in range(options):
            if not x[row, j] < np.inf:
                log_p[row], listed = np.nan, -1
        if listed < 0:
            continue
        # From the worst up. The sum of exponentials is in units of the best score so far.
        best, mass, exponent, product = -np.inf, 0.0, 0.0, 1.0
        for k in range(offered - 1, -1, -1):
            score = x[row, columns[k]]
            ratio = math.exp(-abs(score - best))
            own, mass = (1.0, mass * ratio + 1) if score > best else (ratio, mass + ratio)
            best, share[k] = max(best, score), own / mass
            if k < listed:
                exponent, product = exponent + (score - best), product * mass
                if product > 1e200:
                    exponent, product = exponent - math.log(product), 1.0
        log_p[row], passed = exponent - math.log(product), 0.0
        for k in range(offered):
            passed += k < listed
            gradient[row, columns[k]] = (k < listed) - share[k] * passed
            passed *= 1 - share[k]
    return log_p, gradient
