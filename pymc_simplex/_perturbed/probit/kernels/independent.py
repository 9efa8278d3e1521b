"""The log-probability of one choice under normal noise of one scale."""

import numpy as np

from pymc_simplex._compile.jit import kernel
from pymc_simplex._compile.lanes import WIDTH, store
from pymc_simplex._perturbed.kernels.scratch import new_lanes
from pymc_simplex._perturbed.noise.kernels.formulas import FAR
from pymc_simplex._perturbed.probit.kernels.integral import DERIVATIVE, LINES, VALUE, beat_rivals


@kernel
def probit(x: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the log-probability of each row's choice, and its gradient in that row of `x`."""
    rows, options = x.shape
    if len(chosen) != rows:
        raise ValueError("there must be one choice for each row of logits")
    log_p, gradient = np.full(rows, -np.inf), np.zeros((rows, options))
    if options == 0:
        return log_p, gradient
    leads = new_lanes(options * LINES).reshape(options, LINES, WIDTH)
    results, waiting, count = np.empty(WIDTH), np.empty(WIDTH, np.intp), 0
    for row in range(rows):
        choice = chosen[row]
        own = x[row, choice] if 0 <= choice < options else -np.inf
        valid = own < np.inf
        for j in range(options - 1):
            rival = x[row, j + (j >= choice)]
            valid &= rival < np.inf
            leads[j, VALUE, count] = max(-FAR, min(own - rival, FAR))
        if not valid:
            log_p[row] = gradient[row, :] = np.nan
        elif own > -np.inf:
            waiting[count] = row
            count += 1
        if count == WIDTH or (row == rows - 1 and count > 0):
            for j in range(options - 1):
                for lane in range(count, WIDTH):
                    leads[j, VALUE, lane] = leads[j, VALUE, 0]
            store(results, 0, beat_rivals(leads, None, options - 1))
            for lane in range(count):
                done, own_slope = waiting[lane], 0.0
                for j in range(options - 1):
                    gradient[done, j + (j >= chosen[done])] = -leads[j, DERIVATIVE, lane]
                    own_slope += leads[j, DERIVATIVE, lane]
                log_p[done], gradient[done, chosen[done]] = results[lane], own_slope
            count = 0
    return log_p, gradient
