"""A mixture's weights, as a table with one row for all the data or one for each row of it."""

import numpy as np

from pymc_simplex._compile.blocks import read_column
from pymc_simplex._compile.elementary import log
from pymc_simplex._compile.jit import kernel, nonallocating
from pymc_simplex._compile.lanes import WIDTH, load, store, where
from pymc_simplex._compile.linalg import Array

# How far weights may stray from the simplex, as in `pm.Mixture`.
WEIGHT_TOLERANCE = 1e-5


@nonallocating
def on_simplex(w: Array) -> bool:
    """Tell whether every row of `w` is a probability vector, up to rounding."""
    valid = True
    for row in range(len(w)):
        mass = 0.0
        for k in range(w.shape[1]):
            mass += w[row, k]
            valid &= w[row, k] >= -WEIGHT_TOLERANCE
        valid &= abs(mass - 1) <= WEIGHT_TOLERANCE
    return valid


@kernel
def switched_on(w: Array) -> np.ndarray:
    """List the components to which some row gives weight."""
    on, n_on = np.empty(w.shape[1], np.int64), 0
    for k in range(w.shape[1]):
        for row in range(len(w)):
            if w[row, k] > 0:
                on[n_on] = k
                n_on += 1
                break
    return on[:n_on]


@nonallocating
def add_log_weights(
    w: Array, on: np.ndarray, start: int, count: int, log_terms: Array, spare: Array
) -> None:
    """Add each row's own log weights to a block with a line for each component that is on."""
    for line in range(len(on)):
        read_column(w, on[line], start, count, spare, 0)
        for at in range(0, count, WIDTH):
            weight = load(spare, (0, at))
            term = load(log_terms, (line, at)) + log(weight)
            store(log_terms, (line, at), where(weight > 0.0, term, -np.inf))


@nonallocating
def fill_weight_gradients(
    w: Array, k: int, start: int, count: int, shares: Array, line: int, d_w: Array
) -> None:
    """Divide a line of shares by the rows' own weights."""
    for row in range(count):
        at = np.uintp(start + row), np.uintp(k)
        d_w[at] = shares[line, row] / w[at] if w[at] > 0 else 0.0
