"""Log densities that depend on the data through linear predictors, and their gradients.

Component `k` has, for row `n` and column `c`, the predictor

    offsets[k, c] + sum over p of coefficients[k, c, p] * data[c, p, n].

If there are no `choices`, the predictors are standardised residuals, and the log density is minus
half the sum of their squares. Otherwise they are the utilities of the options in a logit, and it is
the chosen one's utility less the log of the sum of their exponentials, or zero if that is NaN.
"""

import numpy as np

from pymc_simplex._compile.blocks import BLOCK, new_block, normalise, read_column
from pymc_simplex._compile.jit import inline, kernel, nonallocating, subroutine
from pymc_simplex._compile.lanes import WIDTH, Lanes, load, repeat, store, total, where
from pymc_simplex._compile.linalg import Array
from pymc_simplex._compile.rows import as_rows
from pymc_simplex._mixture.kernels.lines import read_line, write_line

# The lines of the block `by_row`. The derivative is that of the log density in one predictor.
_LOGP, _CHOSEN_UTILITY, _CHOICE, _COTANGENT, _DERIVATIVE = range(5)


@subroutine
def _check_shapes(data: Array, coefficients: Array, offsets: Array, choices: Array) -> None:
    if coefficients.shape[1:] != data.shape[:2] or coefficients.shape[:2] != offsets.shape:
        raise ValueError("the data and the components have different numbers of features")
    if len(choices) > 1 or (len(choices) == 1 and choices.shape[1] != data.shape[2]):
        raise ValueError("the data and the components have different numbers of rows")


@subroutine
def _read_block(data: Array, start: int, count: int, block: Array) -> None:
    if data.flags.c_contiguous:
        lines = as_rows(data)
        for line in range(len(block)):
            read_line(lines, line, start, count, block, line)
    else:  # Data that can change is not laid out beforehand, and is best transposed in the cache.
        for line in range(len(block)):
            c, p = divmod(line, data.shape[1])
            read_column(data[c].T, p, start, count, block, line)


@inline
def _predictor(block: Array, at: int, slopes: Array, offsets: Array, k: int, c: int) -> Lanes:
    n_terms, result = slopes.shape[1], repeat(offsets[k, c])
    for p in range(n_terms):
        result += slopes[k * offsets.shape[1] + c, p] * load(block, (c * n_terms + p, at))
    return result


@nonallocating
def _fill_probabilities(
    block: Array, count: int, slopes: Array, offsets: Array, k: int, options: Array, by_row: Array
) -> None:
    """Fill `options` with probabilities, and `by_row` with the log of the chosen one's."""
    for at in range(0, count, WIDTH):
        chosen = repeat(-np.inf)
        for c in range(len(options)):
            utility = _predictor(block, at, slopes, offsets, k, c)
            store(options, (c, at), utility)
            chosen = where(load(by_row, (_CHOICE, at)) == c, utility, chosen)
        store(by_row, (_CHOSEN_UTILITY, at), chosen)
    normalise(options, len(options), count, by_row)  # This leaves the log sums in the first line.
    for at in range(0, count, WIDTH):
        choice = load(by_row, (_CHOICE, at))
        logp = load(by_row, (_CHOSEN_UTILITY, at)) - load(by_row, (_LOGP, at))
        store(by_row, (_LOGP, at), where(choice == choice, logp, 0.0))


@kernel
def predictor_logps(data: Array, coefficients: Array, offsets: Array, choices: Array) -> Array:
    """Return the (components, rows) log densities. `choices` has one line of rows, or none."""
    _check_shapes(data, coefficients, offsets, choices)
    slopes, shifts = as_rows(coefficients), as_rows(offsets)
    picks, (n_columns, n_terms, n_rows) = as_rows(choices), data.shape
    logps = np.empty((len(offsets), n_rows))
    block, options = new_block(n_columns * n_terms), new_block(n_columns)
    by_row = new_block(_CHOICE + 1)
    for start in range(0, n_rows, BLOCK):
        count = min(BLOCK, n_rows - start)
        _read_block(data, start, count, block)
        if len(picks):
            read_line(picks, 0, start, count, by_row, _CHOICE)
        for k in range(len(offsets)):
            if len(picks):
                _fill_probabilities(block, count, slopes, shifts, k, options, by_row)
            else:
                for at in range(0, count, WIDTH):
                    squares = repeat(0.0)
                    for c in range(n_columns):
                        residual = _predictor(block, at, slopes, shifts, k, c)
                        squares += residual * residual
                    store(by_row, (_LOGP, at), -0.5 * squares)
            write_line(by_row, _LOGP, start, count, logps, k)
    return logps


@kernel
def predictor_gradients(
    data: Array, coefficients: Array, offsets: Array, choices: Array, cotangents: Array
) -> tuple[Array, Array]:
    """Return the gradients of `sum(cotangents * logps)` in the coefficients and in the offsets."""
    _check_shapes(data, coefficients, offsets, choices)
    slopes, shifts = as_rows(coefficients), as_rows(offsets)
    picks, scales, (n_columns, n_terms, n_rows) = as_rows(choices), as_rows(cotangents), data.shape
    if scales.shape != (len(offsets), n_rows):
        raise ValueError("the cotangents must have the shape of the log densities")
    d_coefficients, d_offsets = np.zeros(coefficients.shape), np.zeros(offsets.shape)
    block, options = new_block(n_columns * n_terms), new_block(n_columns)
    by_row = new_block(_DERIVATIVE + 1)
    for start in range(0, n_rows, BLOCK):
        count = min(BLOCK, n_rows - start)
        _read_block(data, start, count, block)
        if len(picks):
            read_line(picks, 0, start, count, by_row, _CHOICE)
        for k in range(len(offsets)):
            read_line(scales, k, start, count, by_row, _COTANGENT)
            if len(picks):
                _fill_probabilities(block, count, slopes, shifts, k, options, by_row)
            for c in range(n_columns):
                running = repeat(0.0)
                for at in range(0, count, WIDTH):
                    if len(picks):
                        choice = load(by_row, (_CHOICE, at))
                        derivative = where(choice == c, 1.0, 0.0) - load(options, (c, at))
                        derivative = where(choice == choice, derivative, 0.0)
                    else:
                        derivative = -_predictor(block, at, slopes, shifts, k, c)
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
