"""A mixture's weights, as a table with one row for all the data or one for each row of it."""

import math

import numpy as np

from pymc_simplex._kernels.blocks import BLOCK, new_block, normalise, read_column
from pymc_simplex._kernels.elementary import log
from pymc_simplex._kernels.jit import frugal, kernel
from pymc_simplex._kernels.lanes import WIDTH, load, repeat, store, where
from pymc_simplex._kernels.linalg import Array

# How far weights may stray from the simplex, as in `pm.Mixture`.
WEIGHT_TOLERANCE = 1e-5


@frugal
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


@frugal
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


@frugal
def fill_weight_gradients(
    w: Array, k: int, start: int, count: int, shares: Array, line: int, d_w: Array
) -> None:
    """Divide a line of shares by the rows' own weights."""
    for row in range(count):
        at = np.uintp(start + row), np.uintp(k)
        d_w[at] = shares[line, row] / w[at] if w[at] > 0 else 0.0


@kernel
def log_sum(w: Array, on: np.ndarray, log_values: Array) -> tuple[Array, Array, Array]:
    """Return each row's log of a weighted sum, and its gradients in `log_values` and in `w`.

    `log_values` is (components in `on`, rows), and its gradient is each term's share of the sum.
    That in `w` is zero at a zero weight, and is not filled in if several rows share their weights.
    """
    lines, n_rows = log_values.shape
    valid = lines == len(on) and len(w) in (1, n_rows)
    for k in on:
        valid &= 0 <= k < w.shape[1]
    if not valid:
        raise ValueError("the mixture needs one weight for each component and row")
    log_sums, shares, d_w = np.empty(n_rows), np.empty((lines, n_rows)), np.zeros(w.shape)
    terms, spare = new_block(lines), new_block(1)
    for start in range(0, n_rows, BLOCK):
        count = min(BLOCK, n_rows - start)
        for line in range(lines):
            read_column(log_values.T, line, start, count, terms, line)
            weight = w[0, on[line]]
            log_weight = math.log(weight)
            for at in range(0, count if len(w) == 1 else 0, WIDTH):
                term = load(terms, (line, at)) + log_weight if weight > 0 else repeat(-np.inf)
                store(terms, (line, at), term)
        if len(w) > 1:
            add_log_weights(w, on, start, count, terms, spare)
        normalise(terms, lines, count, spare)
        for row in range(count):
            log_sums[np.uintp(start + row)] = spare[0, row]
        for line in range(lines):
            for row in range(count):
                shares[line, np.uintp(start + row)] = terms[line, row]
            if len(w) == n_rows:
                fill_weight_gradients(w, on[line], start, count, terms, line, d_w)
    return log_sums, shares, d_w
