"""Adding up the weighted components of a mixture of any family, in log space."""

import math

import numpy as np

from pymc_simplex._compile.blocks import BLOCK, new_block, normalise
from pymc_simplex._compile.jit import kernel
from pymc_simplex._compile.lanes import WIDTH, load, repeat, store
from pymc_simplex._compile.linalg import Array
from pymc_simplex._compile.rows import as_rows
from pymc_simplex._mixture.kernels.lines import read_line, write_line
from pymc_simplex._mixture.kernels.mixing_weights import add_log_weights


@kernel
def log_sum(w: Array, on: np.ndarray, log_values: Array) -> tuple[Array, Array]:
    """Return each row's log of a weighted sum, and its gradient in `log_values`.

    `log_values` is (components in `on`, rows), and its gradient is each term's share of the sum.
    """
    lines, n_rows = log_values.shape
    valid = lines == len(on) and len(w) in (1, n_rows)
    for k in on:
        valid &= 0 <= k < w.shape[1]
    if not valid:
        raise ValueError("the mixture needs one weight for each component and row")
    log_sums, shares = np.empty((1, n_rows)), np.empty((lines, n_rows))
    values, terms, spare = as_rows(log_values), new_block(lines), new_block(1)
    for start in range(0, n_rows, BLOCK):
        count = min(BLOCK, n_rows - start)
        for line in range(lines):
            read_line(values, line, start, count, terms, line)
            if len(w) == 1:
                weight = w[0, on[line]]
                log_weight = math.log(weight)
                for at in range(0, count, WIDTH):
                    term = load(terms, (line, at)) + log_weight if weight > 0 else repeat(-np.inf)
                    store(terms, (line, at), term)
        if len(w) > 1:
            add_log_weights(w, on, start, count, terms, spare)
        normalise(terms, lines, count, spare)
        write_line(spare, 0, start, count, log_sums, 0)
        for line in range(lines):
            write_line(terms, line, start, count, shares, line)
    return log_sums[0], shares
