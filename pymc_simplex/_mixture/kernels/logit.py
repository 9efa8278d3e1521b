"""The log masses of a logit's choices under each component, and their gradients.

Component `k` gives option `c` of row `n` the utility

    offsets[k, c] + sum over p of coefficients[k, c, p] * data[c, p, n].

The log mass is the chosen option's utility less the log of the sum of their exponentials, or zero
if the choice is NaN.
"""

import numpy as np

from pymc_simplex._compile.blocks import BLOCK, new_block, normalise
from pymc_simplex._compile.jit import kernel, nonallocating, subroutine
from pymc_simplex._compile.lanes import WIDTH, load, repeat, store, total, where
from pymc_simplex._compile.linalg import Array
from pymc_simplex._compile.rows import as_rows
from pymc_simplex._mixture.kernels.lines import read_line, write_line

# The lines of the block `by_row`. The derivative is that of the log density in one utility.
_LOGP, _CHOSEN_UTILITY, _CHOICE, _COTANGENT, _DERIVATIVE = range(5)


@subroutine
def _check_shapes(data: Array, coefficients: Array, offsets: Array, choices: Array) -> None:
    if coefficients.shape[1:] != data.shape[:2] or coefficients.shape[:2] != offsets.shape:
        raise ValueError("the data and the components have different numbers of features")
    if choices.shape != (1, data.shape[2]):
        raise ValueError("the data and the components have different numbers of rows")


@nonallocating
def _fill_probabilities(
    block: Array, count: int, slopes: Array, offsets: Array, k: int, options: Array, by_row: Array
) -> None:
    """Fill `options` with probabilities, and `by_row` with the log of the chosen one's."""
    n_terms = slopes.shape[1]
    for at in range(0, count, WIDTH):
        chosen = repeat(-np.inf)
        for c in range(len(options)):
            utility = repeat(offsets[k, c])
            for p in range(n_terms):
                utility += slopes[k * len(options) + c, p] * load(block, (c * n_terms + p, at))
            store(options, (c, at), utility)
            chosen = where(load(by_row, (_CHOICE, at)) == c, utility, chosen)
        store(by_row, (_CHOSEN_UTILITY, at), chosen)
    normalise(options, len(options), count, by_row)  # This leaves the log sums in the first line.
    for at in range(0, count, WIDTH):
        choice = load(by_row, (_CHOICE, at))
        logp = load(by_row, (_CHOSEN_UTILITY, at)) - load(by_row, (_LOGP, at))
        store(by_row, (_LOGP, at), where(choice == choice, logp, 0.0))


@kernel
def logit_log_masses(data: Array, coefficients: Array, offsets: Array, choices: Array) -> Array:
    """Return the (components, rows) log masses. `choices` has one line of rows."""
    _check_shapes(data, coefficients, offsets, choices)
    lines, slopes, shifts = as_rows(data), as_rows(coefficients), as_rows(offsets)
    picks, (n_options, n_terms, n_rows) = as_rows(choices), data.shape
    logps = np.empty((len(offsets), n_rows))
    block, options = new_block(n_options * n_terms), new_block(n_options)
    by_row = new_block(_CHOICE + 1)
    for start in range(0, n_rows, BLOCK):
        count = min(BLOCK, n_rows - start)
        for line in range(len(block)):
            read_line(lines, line, start, count, block, line)
        read_line(picks, 0, start, count, by_row, _CHOICE)
        for k in range(len(offsets)):
            _fill_probabilities(block, count, slopes, shifts, k, options, by_row)
            write_line(by_row, _LOGP, start, count, logps, k)
    return logps


@kernel
def logit_gradients(
    data: Array, coefficients: Array, offsets: Array, choices: Array, cotangents: Array
) -> tuple[Array, Array]:
    """Return the gradients of `sum(cotangents * logps)` in the coefficients and in the offsets."""
    _check_shapes(data, coefficients, offsets, choices)
    lines, slopes, shifts = as_rows(data), as_rows(coefficients), as_rows(offsets)
    picks, scales, (n_options, n_terms, n_rows) = as_rows(choices), as_rows(cotangents), data.shape
    if scales.shape != (len(offsets), n_rows):
        raise ValueError("the cotangents must have the shape of the log densities")
    d_coefficients, d_offsets = np.zeros(coefficients.shape), np.zeros(offsets.shape)
    block, options = new_block(n_options * n_terms), new_block(n_options)
    by_row = new_block(_DERIVATIVE + 1)
    for start in range(0, n_rows, BLOCK):
        count = min(BLOCK, n_rows - start)
        for line in range(len(block)):
            read_line(lines, line, start, count, block, line)
        read_line(picks, 0, start, count, by_row, _CHOICE)
        for k in range(len(offsets)):
            read_line(scales, k, start, count, by_row, _COTANGENT)
            _fill_probabilities(block, count, slopes, shifts, k, options, by_row)
            for c in range(n_options):
                running = repeat(0.0)
                for at in range(0, count, WIDTH):
                    choice = load(by_row, (_CHOICE, at))
                    derivative = where(choice == c, 1.0, 0.0) - load(options, (c, at))
                    derivative = where(choice == choice, derivative, 0.0)
                    derivative *= load(by_row, (_COTANGENT, at))
                    store(by_row, (_DERIVATIVE, at), derivative)
                    running += derivative
                d_offsets[k, c] += total(running)
                for p in range(n_terms):
                    running = repeat(0.0)
                    for at in range(0, count, WIDTH):
                        term = load(block, (c * n_terms + p, at))
                        running += load(by_row, (_DERIVATIVE, at)) * term
                    d_coefficients[k, c, p] += total(running)
    return d_coefficients, d_offsets
